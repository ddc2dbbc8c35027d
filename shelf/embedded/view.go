package embedded

import (
	"bytes"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/simdc/deviceflow/internal/disk"
	"github.com/simdc/deviceflow/shelf/internal/local"
	"github.com/simdc/deviceflow/shelf/internal/segment"
)

// A view reads an index and the segments to which it refers. It implements [local.Reader].
type view struct {
	index    pebble.Reader
	segments segment.Folder
	damage   *damageTable
}

// A reference is a key whose parts have not been read.
type reference struct {
	key, value []byte
	extent     segment.Extent
}

// scanReferences visits the keys of a range until visit returns false. A reference is valid only during its visit.
func (v view) scanReferences(keys local.Range, visit func(*reference) bool) error {
	var (
		r         reference
		decodeErr error
	)
	err := scanRaw(v.index, keys.From, keys.To, func(key, raw []byte) bool {
		r.key = key
		r.value, decodeErr = r.extent.Decode(raw)
		return decodeErr == nil && visit(&r)
	})
	return errors.Join(err, decodeErr)
}

func (r *reference) clone() reference {
	extent := r.extent
	extent.Parts = append([]segment.Part(nil), extent.Parts...)
	return reference{key: bytes.Clone(r.key), value: bytes.Clone(r.value), extent: extent}
}

// readCost is about how many bytes it takes to load the reference. No read is smaller than a block.
func (r *reference) readCost() int {
	if len(r.extent.Parts) == 0 {
		return len(r.key) + len(r.value)
	}
	return max(int(r.extent.Size()), disk.BlockSize)
}

// Scan implements [local.Reader].
func (v view) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	return v.scanReferences(local.Range{From: from, To: to}, func(r *reference) bool { return visit(r.key, r.value) })
}

// Load implements [local.Reader].
func (v view) Load(ranges []local.Range, maxBytes int, buffer []byte) ([]local.Item, bool, error) {
	references, more, err := v.find(ranges, maxBytes)
	if err != nil {
		return nil, false, err
	}
	items, err := v.read(references, buffer)
	return items, more, err
}

// find is the half of Load that asks the index.
func (v view) find(ranges []local.Range, maxBytes int) (references []reference, more bool, _ error) {
	for _, keys := range ranges {
		err := v.scanReferences(keys, func(r *reference) bool {
			references = append(references, r.clone())
			maxBytes -= r.readCost()
			more = maxBytes <= 0
			return !more
		})
		if err != nil || more {
			return references, more, err
		}
	}
	return references, false, nil
}

// read is the half of Load that reads the segments. It records the damage that it meets.
func (v view) read(references []reference, buffer []byte) ([]local.Item, error) {
	extents := make([]segment.Extent, len(references))
	for i, r := range references {
		extents[i] = r.extent
	}
	contents, err := v.segments.Read(extents, buffer)
	if err != nil {
		return nil, err
	}
	items := make([]local.Item, len(references))
	for i, r := range references {
		items[i] = local.Item{Key: r.key, Value: r.value, Parts: contents[i]}
		for p, part := range contents[i] {
			if errors.Is(part.Err, segment.ErrDamaged) {
				v.damage.addPart(r.extent.Slice(p), part.Err)
			}
		}
	}
	return items, nil
}

// checkEnds records each segment, up to the number last, that does not end as it should.
func (v view) checkEnds(last uint64) error {
	numbers, err := v.segments.List()
	if err != nil {
		return err
	}
	for _, number := range numbers {
		if number > last {
			break
		}
		if err := v.segments.CheckEnd(number); errors.Is(err, segment.ErrDamaged) {
			v.damage.addSegment(number, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}
