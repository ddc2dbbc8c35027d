package segment

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/simdc/deviceflow/internal/rig/expect"
)

const fuzzFrames = 6

// partsOf returns the parts of the frame that has a sequence number.
func partsOf(sequence uint64) [][]byte {
	return [][]byte{bytes.Repeat([]byte{byte(sequence)}, int(sequence)*1500), []byte("another part")}
}

// writeSegment returns a segment's file, each of whose frames has the extent of its parts as its changes.
func writeSegment() []byte {
	folder := Folder{FS: vfs.NewMem(), Path: "/"}
	expect.Must(0, folder.WriteMark(Mark{}))
	log := expect.Must(Open(folder, Mark{}, Options{
		MinSegment: 64 << 10,
		MaxSegment: 64 << 10,
		Retry:      func(write func() error) error { return write() },
		Failed:     func(cause error) error { return cause },
	}))
	for i := range uint64(fuzzFrames) {
		frame := expect.Must(log.Append(partsOf(i+1), MaxEncodedSize(2), func(e Extent) []byte { return e.Encode(nil) }))
		expect.Must(0, frame.Sync())
	}
	expect.Must(0, log.Close())
	file := expect.Must(folder.FS.Open(folder.FileName(1)))
	defer file.Close()
	return expect.Must(io.ReadAll(file))
}

// FuzzReader writes a patch over a segment, and cuts it. Whatever is read back must be what was written.
func FuzzReader(f *testing.F) {
	whole := writeSegment()
	f.Add(uint32(0), []byte{}, uint32(len(whole)))
	f.Add(uint32(100), []byte{1, 2, 3}, uint32(len(whole)))
	f.Add(uint32(4096), whole[:headerSize], uint32(len(whole)))
	f.Add(uint32(12), []byte{0xff, 0xff, 0xff, 0xff}, uint32(9000))
	f.Fuzz(func(t *testing.T, offset uint32, patch []byte, size uint32) {
		data := bytes.Clone(whole)
		copy(data[int(offset)%len(data):], patch)
		data = data[:min(int(size), len(data))]
		folder := Folder{FS: vfs.NewMem(), Path: "/"}
		file := expect.Must(folder.FS.Create(folder.FileName(1), vfs.WriteCategoryUnspecified))
		expect.Must(file.Write(bytes.Clone(data)))
		expect.Must(0, file.Close())

		intact := 0
		expect.Must(0, folder.Salvage(Address{}, func(r Record) error {
			intact += checkRecord(t, folder, r)
			return nil
		}))
		var replayed uint64
		expect.Must(0, folder.Replay(Position{Sequence: 1, Address: Address{Segment: 1}}, func(r Record) (bool, error) {
			replayed++
			if r.Sequence != replayed {
				t.Fatalf("frame %d was replayed in place of %d", r.Sequence, replayed)
			}
			return true, nil
		}))
		endErr := folder.CheckEnd(1)
		if bytes.Equal(data, whole) && (intact != 2*fuzzFrames || replayed != fuzzFrames || endErr != nil) {
			t.Fatalf("a whole segment gave %d parts, %d frames and the error %v", intact, replayed, endErr)
		}
		if len(data) < len(whole) && !errors.Is(endErr, ErrDamaged) {
			t.Fatalf("a cut gave the error %v", endErr)
		}
	})
}

// checkRecord returns how many of a frame's parts are intact, and fails the test if one is neither that nor said to be damaged.
func checkRecord(t *testing.T, folder Folder, r Record) (intact int) {
	var extent Extent
	expect.Must(extent.Decode(r.Changes))
	for i, part := range expect.Must(folder.Read([]Extent{extent}, nil))[0] {
		if part.Err == nil && bytes.Equal(part.Data, partsOf(r.Sequence)[i]) {
			intact++
		} else if part.Data != nil || !errors.Is(part.Err, ErrDamaged) {
			t.Fatalf("part %d of frame %d has %d wrong bytes, and the error %v", i, r.Sequence, len(part.Data), part.Err)
		}
	}
	return intact
}

// FuzzExtent checks that any bytes either are refused, or give an extent that survives another round.
func FuzzExtent(f *testing.F) {
	f.Add(Extent{}.Encode(nil))
	f.Add(Extent{Address: Address{Segment: 3, Offset: 28}, Parts: []Part{{Size: 5, Sum: 7}, Lost}}.Encode(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second Extent
		if _, err := first.Decode(data); err != nil {
			return
		}
		encoded := first.Encode(nil)
		rest, err := second.Decode(encoded)
		if err != nil || len(rest) > 0 || !bytes.Equal(second.Encode(nil), encoded) || len(encoded) > MaxEncodedSize(len(first.Parts)) {
			t.Fatalf("%+v came back as %+v, with the error %v", first, second, err)
		}
	})
}
