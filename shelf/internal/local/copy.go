package local

import (
	"github.com/simdc/deviceflow/shelf"
)

// Copy writes all that can be read of a store to an empty engine. A part that cannot be read is written as lost,
// so that its message fails in its turn, and the flow's counts stay right.
//
// The function inDoubt reports whether keys in a range may be missing or out of date. A shelf for which it does is started
// again: its messages are appended anew, as if they had just arrived, and its dispatcher's state is left behind.
func Copy(from Reader, to Engine, inDoubt func(Range) bool) error {
	if err := copyRecords(from, to, inDoubt); err != nil {
		return err
	}
	flows, err := namesIn(from, shelfSpace)
	if err != nil {
		return err
	}
	for _, flow := range flows {
		p := newPrefix(shelfSpace, flow)
		if inDoubt(p.keys()) {
			err = appendAnew(from, to, p)
		} else {
			err = copyRange(from, to, p.keys())
		}
		if err != nil {
			return err
		}
	}
	if err := copyUploadKeys(from, to, inDoubt); err != nil {
		return err
	}
	return copyRange(from, to, Range{From: []byte(blobSpace), To: spaceEnd(blobSpace)})
}

// copyUploadKeys leaves out the keys that are in doubt. Such an upload may have been finished, and the next start would delete it.
func copyUploadKeys(from Reader, to Engine, inDoubt func(Range) bool) error {
	uploads, err := listUploads(from)
	if err != nil {
		return err
	}
	var ops []Op
	for _, object := range uploads {
		if key := object.uploadKey(); !inDoubt(only(key)) {
			ops = append(ops, Op{Key: key, Value: []byte{}})
		}
	}
	_, err = to.Write(ops)
	return err
}

func copyRange(from Reader, to Engine, keys Range) error {
	return forEachBatch(from, keys, func(items []Item) error {
		ops := make([]Op, len(items))
		for i, item := range items {
			ops[i] = item.Op()
		}
		_, err := to.Write(ops)
		return err
	})
}

// Op returns the operation that writes the item again. A part that could not be read is lost.
func (item Item) Op() Op {
	op := Op{Key: item.Key, Value: append([]byte{}, item.Value...)}
	for _, part := range item.Parts {
		op.Parts = append(op.Parts, part.Data)
	}
	return op
}

// copyRecords copies the sets of records. A set without a revision would pass for an empty one, so it gets a revision.
func copyRecords(from Reader, to Engine, inDoubt func(Range) bool) error {
	sets, err := namesIn(from, recordSpace)
	if err != nil {
		return err
	}
	for _, set := range sets {
		p := newPrefix(recordSpace, set)
		if inDoubt(p.keys()) {
			if _, err := to.Write([]Op{{Key: []byte(p), Value: appendNumbers(nil, 1)}}); err != nil {
				return err
			}
		}
		if err := copyRange(from, to, p.keys()); err != nil {
			return err
		}
	}
	return nil
}

// appendAnew gives each message of a shelf a page of its own in a new log. It leaves out tickets, whose requests are gone.
func appendAnew(from Reader, to Engine, p prefix) error {
	var t tail
	return forEachMessage(from, p, func(m *shelf.Message) error {
		if m.Kind == shelf.Ticket {
			return nil
		}
		if m.Kind == shelf.Large {
			if err := copyBody(from, to, p.body(m.Origin), m.Size); err != nil {
				return err
			}
		}
		t = tail{next: t.next + 1, appendedWeight: t.appendedWeight + m.Weight(), lastArrival: max(t.lastArrival, toNanos(m.Page.At))}
		op := Op{
			Key:   p.pageKey(shelf.Page{First: t.next - 1, End: t.next, At: fromNanos(t.lastArrival)}),
			Value: summarize(m).encode(appendNumbers(nil, uint64(t.appendedWeight))),
			Parts: [][]byte{nil},
		}
		if m.Damage == nil {
			op.Parts[0] = m.Encode(nil)
		}
		_, err := to.Write([]Op{op})
		return err
	})
}

// copyBody copies the chunks of a body. It takes the size from the message, since no segment is kept for a key without parts.
func copyBody(from Reader, to Engine, body prefix, size int64) error {
	if _, err := to.Write([]Op{{Key: []byte(body), Value: appendNumbers(nil, uint64(size))}}); err != nil {
		return err
	}
	return copyRange(from, to, body.tagged(chunkTag))
}
