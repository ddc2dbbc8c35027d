package location

import (
	"bytes"
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/simdc/deviceflow/internal/disk"
	"github.com/simdc/deviceflow/internal/parallel"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf/blob"
)

const bodySize = 300_000

func bodyOf(name string) []byte { return bytes.Repeat([]byte(name), bodySize/len(name)+1)[:bodySize] }

func newNames(t *testing.T, n int) (l *Location, names []string) {
	l = expect.Must(Open(t.Context(), t.TempDir()))
	id := expect.Must(l.CreateDirectory(t.Context()))
	for range n {
		names = append(names, NewFileName(id))
	}
	return l, names
}

// writeTogether writes bodies as if they had arrived at the same time.
func writeTogether(l *Location, names []string) error {
	f := l.storage.(*folder)
	var bodies []*pendingBody
	for _, name := range names {
		data := disk.AlignedBuffer(disk.RoundUp(bodySize))
		copy(data, bodyOf(name))
		bodies = append(bodies, &pendingBody{path: f.path(name), data: data})
	}
	f.writeBodies(bodies)
	return bodies[0].err
}

func wantWhole(t *testing.T, l *Location, names ...string) {
	t.Helper()
	for _, name := range names {
		file := expect.Must(l.OpenFile(t.Context(), name, bodySize))
		if !bytes.Equal(expect.Must(file.NextBlock(bodySize)), bodyOf(name)) {
			t.Errorf("%s has other bytes", name)
		}
		expect.Must(0, file.Close())
	}
}

func TestAWaitingBodyKeepsOnlyItsOwnPartOfAPack(t *testing.T) {
	l, names := newNames(t, maxPackBodies)
	expect.Must(0, writeTogether(l, names))
	wantWhole(t, l, names...)

	const waiting = 7
	expect.Must(l.Delete(t.Context(), names[:waiting]))
	wantWhole(t, l, names[waiting:]...)
	expect.Must(l.Delete(t.Context(), names[waiting+1:]))
	wantWhole(t, l, names[waiting])
	stat := expect.Must(os.Stat(l.Describe(names[waiting]))).Sys().(*syscall.Stat_t)
	if used := stat.Blocks * 512; used > 2*bodySize || stat.Size < maxPackBodies*bodySize {
		t.Errorf("a pack of %d bytes still takes %d", stat.Size, used)
	}
}

func TestBodiesPutAtOnceComeBackWhole(t *testing.T) {
	l, names := newNames(t, 3*maxPackBodies)
	expect.Must(0, parallel.For(len(names), len(names), func(i int) error {
		return l.Put(t.Context(), names[i], bytes.NewReader(bodyOf(names[i])))
	}))
	wantWhole(t, l, names...)
}

func TestBodiesThatCannotBeLinkedGetFilesOfTheirOwn(t *testing.T) {
	l, names := newNames(t, 3)
	expect.Must(0, os.WriteFile(l.Describe(names[2]), nil, 0o600)) // A link fails where a file is in its way.
	expect.Must(0, writeTogether(l, names))
	wantWhole(t, l, names...)
}

func TestAFileUnderAnotherBodysNameIsDamage(t *testing.T) {
	l, names := newNames(t, 3)
	expect.Must(0, writeTogether(l, names[:2]))
	expect.Must(0, os.Link(l.Describe(names[0]), l.Describe(names[2])))
	if _, err := l.OpenFile(t.Context(), names[2], bodySize); !errors.Is(err, blob.ErrNoObject) {
		t.Errorf("OpenFile gave %v", err)
	}
	expect.Must(l.Delete(t.Context(), names[2:]))
	wantWhole(t, l, names[:2]...)
}
