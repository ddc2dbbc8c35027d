package blob_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/blob/blobtest"
)

// serveBucket starts rclone's S3 server with the bucket "results", and returns its URL and that bucket's folder.
func serveBucket(t *testing.T) (endpoint, folder string) {
	root, address := t.TempDir(), "127.0.0.1:"+program.FreePort(t)
	endpoint, folder = "http://"+address, filepath.Join(root, "results")
	expect.Must(0, os.Mkdir(folder, 0o700))
	program.Start(t, exec.Command(program.Need(t, "rclone"), "serve", "s3", root, "--addr", address,
		"--auth-key", "key,secret", "--config", filepath.Join(t.TempDir(), "none"), "--cache-dir", t.TempDir()))
	t.Setenv("AWS_ACCESS_KEY_ID", "key")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	t.Setenv("AWS_SESSION_TOKEN", "")
	t.Setenv("AWS_REGION", "")
	expect.Eventually(t, func() error {
		s, err := openBucket(t, "results", endpoint)
		if err != nil {
			return err
		}
		return s.Close()
	})
	return endpoint, folder
}

func openBucket(t *testing.T, name, endpoint string) (blob.StoreCloser, error) {
	return blob.Open(t.Context(), "s3://"+name+"/inside?endpoint="+endpoint)
}

func TestBucket(t *testing.T) {
	endpoint, folder := serveBucket(t)
	s := expect.Must(openBucket(t, "results", endpoint))
	blobtest.Run(t, s)
	checkSharedStore(t, s, folder)

	if _, err := openBucket(t, "missing", endpoint); err == nil {
		t.Error("a missing bucket was opened")
	}
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	if _, err := openBucket(t, "results", endpoint); err == nil {
		t.Error("a wrong key was not noticed")
	}
}

// objectsOnly stands before a server as a bucket in eu-west-1 would, for keys that may only get and put
// objects under results/inside.
func objectsOnly(t *testing.T, endpoint string) http.Handler {
	refuse := func(w http.ResponseWriter, status int, code, more string) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code>%s</Error>", code, more)
	}
	proxy := httputil.NewSingleHostReverseProxy(expect.Must(url.Parse(endpoint)))
	proxy.ModifyResponse = func(answer *http.Response) error {
		if answer.StatusCode == http.StatusNotFound {
			return os.ErrNotExist
		}
		return nil
	}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) {
		refuse(w, http.StatusForbidden, "AccessDenied", "")
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		getOrPut := r.Method == http.MethodGet || r.Method == http.MethodPut
		switch {
		case !getOrPut || !strings.HasPrefix(r.URL.Path, "/results/inside/") || r.URL.RawQuery != "":
			t.Errorf("%s %s is not a plain call on an object", r.Method, r.URL)
			refuse(w, http.StatusForbidden, "AccessDenied", "")
		case !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/"):
			refuse(w, http.StatusBadRequest, "AuthorizationHeaderMalformed", "<Region>eu-west-1</Region>")
		default:
			proxy.ServeHTTP(w, r)
		}
	})
}

func TestABucketNeedsOnlyTheObjectCalls(t *testing.T) {
	endpoint, folder := serveBucket(t)
	front := httptest.NewServer(objectsOnly(t, endpoint))
	defer front.Close()
	s := expect.Must(openBucket(t, "results", front.URL))

	large := bytes.Repeat([]byte("x"), 17<<20) // By default the client would send this in parts.
	expect.Must(0, blob.Write(t.Context(), s, "large", large))
	if got, err := blob.Read(t.Context(), s, "large", 1<<30); !bytes.Equal(got, large) {
		t.Errorf("got %d bytes of %d (error: %v)", len(got), len(large), err)
	}
	checkSharedStore(t, s, folder)
}
