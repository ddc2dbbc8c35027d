package local

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"io/fs"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
)

// Format1 is a store as the first format of the embedded store kept it. Records and index entries were as they are now.
// These keys differed:
//
//	S flow 0 b origin        empty; an appended message has the large body in the file FLOW.ORIGIN, both in hexadecimal
//	S flow 0 m number        arrival time, message
//	S flow 0 p end first at  the page's messages
//	S flow 0 s               version, weight freed, state
//	S flow 0 t               next number, weight appended, last arrival time
type Format1 struct {
	// Scan is as in [Reader].
	Scan          func(from, to []byte, visit func(key, value []byte) bool) error
	Bodies, Blobs fs.FS
}

const format1TailTag = 't'

// CopyTo writes the whole store to an empty engine. A message that cannot be decoded, or whose body is gone, fails in its turn.
func (old Format1) CopyTo(to Engine) error {
	var (
		current = format1Shelf{old: old, to: to}
		failure error
	)
	err := old.Scan([]byte(recordSpace), spaceEnd(shelfSpace), func(key, value []byte) bool {
		if key[0] == recordSpace[0] {
			_, failure = to.Write([]Op{{Key: key, Value: append([]byte{}, value...)}})
			return failure == nil
		}
		if p := prefix(key[:bytes.IndexByte(key, 0)+1]); p != current.prefix {
			current = format1Shelf{old: old, to: to, prefix: p}
		}
		failure = current.convert(key, value)
		return failure == nil
	})
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	return old.copyBlobs(to)
}

// A format1Shelf converts the keys of one shelf, which come in order.
type format1Shelf struct {
	old    Format1
	to     Engine
	prefix prefix
	// last gathers the state and the tail, which are the shelf's last two keys.
	last storedCommit
}

func (s *format1Shelf) convert(key, value []byte) error {
	var op Op
	switch p := s.prefix; key[len(p)] {
	case bodyTag:
		return s.copyBody(hex.EncodeToString(p.afterTag(key)))
	case messageTag:
		var m shelf.Message
		op = Op{Key: key, Parts: [][]byte{value[numberSize:]}}
		if _, err := m.Decode(op.Parts[0]); err != nil {
			m = shelf.Message{}
			op.Parts[0] = nil
		}
		op.Value = summarize(&m).encode(bytes.Clone(value[:numberSize]))
	case pageTag:
		// The page needs no weight so far, since the tail in the commit covers it. The operation marks what is lost.
		op, _ = p.pageOp(p.parsePageKey(key), value, tail{})
	case stateTag:
		s.last = storedCommit{version: numberAt(value, 0), freedWeight: int64(numberAt(value, 1)), state: bytes.Clone(value[2*numberSize:])}
		op = Op{Key: key, Value: s.last.encode()}
	case format1TailTag:
		s.last.tail = tail{next: numberAt(value, 0), appendedWeight: int64(numberAt(value, 1)), lastArrival: numberAt(value, 2)}
		op = Op{Key: p.key(stateTag), Value: s.last.encode()}
	default:
		op = Op{Key: key, Value: append([]byte{}, value...)}
	}
	_, err := s.to.Write([]Op{op})
	return err
}

func (s *format1Shelf) copyBody(origin string) error {
	flow := s.prefix[len(shelfSpace) : len(s.prefix)-1]
	err := copyFile(s.old.Bodies, hex.EncodeToString([]byte(flow))+"."+origin, objects{engine: s.to, space: s.prefix.bodySpace()}, origin)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (old Format1) copyBlobs(to Engine) error {
	return fs.WalkDir(old.Blobs, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case name == "." && errors.Is(err, fs.ErrNotExist):
			return nil // The store was written before it had blobs.
		case err != nil || entry.IsDir():
			return err
		default:
			return copyFile(old.Blobs, name, objects{engine: to, space: blobSpace}, name)
		}
	})
}

func copyFile(from fs.FS, fileName string, to blob.Store, name string) error {
	file, err := from.Open(fileName)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = to.Put(context.Background(), name, file, blob.UnknownSize)
	return err
}
