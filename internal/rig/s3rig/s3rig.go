// Package s3rig starts a real S3 server for tests, on loopback. It is rclone's, and ends with its test.
package s3rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/shelf/blob"
)

// Start serves one bucket, and returns the server's URL and the bucket's folder. It puts the keys
// into the environment, so the test cannot be parallel. The server caches its folder, which the test may only read.
func Start(t *testing.T, bucket string) (endpoint, folder string) {
	t.Helper()
	root, address := t.TempDir(), "127.0.0.1:"+program.FreePort(t)
	endpoint, folder = "http://"+address, filepath.Join(root, bucket)
	expect.Must(0, os.Mkdir(folder, 0o700))
	program.Start(t, exec.Command(program.Need(t, "rclone"), "serve", "s3", root, "--addr", address,
		"--auth-key", "key,secret", "--config", filepath.Join(t.TempDir(), "none"), "--cache-dir", t.TempDir()))
	t.Setenv("AWS_ACCESS_KEY_ID", "key")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	t.Setenv("AWS_SESSION_TOKEN", "")
	t.Setenv("AWS_REGION", "")
	expect.Eventually(t, func() error {
		s, err := blob.Open(t.Context(), "s3://"+bucket+"?endpoint="+endpoint)
		if err != nil {
			return err
		}
		return s.Close()
	})
	return endpoint, folder
}
