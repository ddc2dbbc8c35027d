package flow_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
)

func TestAMessageOutlastsAnUnmountedFolder(t *testing.T) {
	t.Parallel()
	up, dir := rig.NewUpstream(t), t.TempDir()
	mounted, away := filepath.Join(dir, "mounted"), filepath.Join(dir, "away")
	store := "shelf: " + redisrig.Start(t).URL() + "\nbodies: " + mounted
	p := rig.Open(t, file(up.URL, store+"\nflows: [{id: f, reply: ack, max_attempts: 1, "+untilClosed+"}]"))
	body := noise(large)
	p.Shelve("/", body)

	expect.Must(0, os.Rename(mounted, away))
	p.Tell("f", flow.CloseRound)
	p.AwaitLog("cannot read a body from the shelf")
	expect.Must(0, os.Rename(away, mounted))
	p.Await("f", rig.Counts{Received: 1, Delivered: 1})
	up.Want(body)
}
