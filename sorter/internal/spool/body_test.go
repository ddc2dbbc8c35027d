package spool

import (
	"bytes"
	"io"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/disk"
)

type eagerDevice struct{}

func (eagerDevice) SendContinue() {}

// held loads size bytes as a held request does, into buffer if that is not nil.
func held(t *testing.T, s *Space, size int, buffer *bytes.Buffer) *Body {
	t.Helper()
	sent := bytes.Repeat([]byte("1234567"), size)[:size]
	b := &Body{space: s, device: eagerDevice{}, size: int64(size), rest: bytes.NewReader(sent), buffer: buffer}
	t.Cleanup(b.Release)
	_ = b.LoadToHold()
	if got, err := io.ReadAll(b.Reader()); b.err != nil || err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("%d bytes came back as %d others: %v, %v", size, len(got), b.err, err)
	}
	return b
}

func TestHeldBodiesStayInMemoryOnlyWhileThereIsRoom(t *testing.T) {
	const size = 300 << 10
	s := &Space{MaxSpooled: size}
	s.resident.Store(maxResidentTotal - size)
	first, second := held(t, s, size, nil), held(t, s, size, nil)
	if first.file != nil || second.file == nil {
		t.Errorf("with room for one, they are in the files %v and %v", first.file, second.file)
	}
	first.Release()
	second.Release()
	if room := maxResidentTotal - s.resident.Load(); room != size {
		t.Errorf("afterwards there is room for %d bytes, want %d", room, size)
	}
}

func TestAHeldBodyDoesNotKeepALargerOnesBuffer(t *testing.T) {
	b := held(t, &Space{}, 5000, bytes.NewBuffer(make([]byte, 0, 700<<10)))
	if kept := cap(b.memory); kept > 10_000 || b.buffer != nil {
		t.Errorf("5000 bytes keep %d", kept)
	}
}

func TestABodyThatWouldFillTheTemporaryDiskIsRefusedEarly(t *testing.T) {
	usage, err := disk.Of(os.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	space := &Space{MaxSpooled: math.MaxInt64}
	b := &Body{space: space, device: eagerDevice{}, size: int64(usage.Total), rest: bytes.NewReader(make([]byte, 4<<20))}
	defer b.Release()
	_ = b.LoadToHold()
	if b.err == nil || !strings.Contains(b.err.Error(), "its disk has less than") || b.loaded > 1<<20 {
		t.Errorf("after %d bytes the error is %v", b.loaded, b.err)
	}
}
