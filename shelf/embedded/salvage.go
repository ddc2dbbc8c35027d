package embedded

import (
	"bytes"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/simdc/deviceflow/shelf/internal/local"
	"github.com/simdc/deviceflow/shelf/internal/segment"
)

// A salvagedIndex is the best index that can be had of a store. It is built in memory, from what can be read of
// the store's own index and from the changes in its segments.
type salvagedIndex struct {
	index *pebble.DB
	// indexErr says why the store's own index could not be read whole, or is nil.
	indexErr error
	// unread has the keys for which that index was of no use. It is empty if the segments have the whole history.
	unread local.Range
	// afterGap has the keys that were written after a write that has been lost, in ascending order.
	afterGap [][]byte
}

// inDoubt reports whether a range of keys may not be as the store had it at any one time.
func (s *salvagedIndex) inDoubt(keys local.Range) bool {
	i, _ := slices.BinarySearchFunc(s.afterGap, keys.From, bytes.Compare)
	if i < len(s.afterGap) && bytes.Compare(s.afterGap[i], keys.To) < 0 {
		return true
	}
	return bytes.Compare(s.unread.From, keys.To) < 0 && bytes.Compare(keys.From, s.unread.To) < 0
}

func (s *salvagedIndex) close() error { return s.index.Close() }

// salvage builds the index for a check. The argument unusable says that examining the store has found damage.
func (l location) salvage(found findings, unusable bool) (*salvagedIndex, error) {
	options := l.indexOptions()
	options.FS = vfs.NewMem()
	index, err := pebble.Open(indexName, options)
	if err != nil {
		return nil, err
	}
	s := &salvagedIndex{index: index}
	if err := s.fill(l, found, unusable); err != nil {
		return nil, errors.Join(err, index.Close())
	}
	return s, nil
}

func (s *salvagedIndex) fill(l location, found findings, unusable bool) error {
	if found.format == 1 || (found.format == 0 && l.hasFormat1Folders()) {
		return errors.New("it has the first format, which cannot be repaired; restore it from a copy")
	}
	s.unread = local.AllKeys()
	if found.format == storeFormat && found.from.Sequence >= found.mark.Checkpoint {
		if err := s.copyIndex(l); err != nil {
			return err
		}
	}
	if s.unread.To == nil && !unusable {
		return s.applyChanges(found.changes, func(*change) bool { return true })
	}
	return s.replayAll(l.segments(), found.from.Sequence)
}

func (l location) hasFormat1Folders() bool {
	hasBodies, _ := l.exists(bodiesName)
	hasSegments, _ := l.exists(segmentsName)
	return hasBodies && !hasSegments
}

// copyIndex copies the store's own index from each end up to the first damage, and narrows unread to what lies between.
func (s *salvagedIndex) copyIndex(l location) error {
	own, err := l.openIndexReadOnly()
	if err != nil {
		return err
	}
	defer own.Close()

	it, err := own.NewIter(&pebble.IterOptions{LowerBound: s.unread.From, UpperBound: s.unread.To})
	if err != nil {
		return err
	}
	defer it.Close()
	for it.First(); it.Valid(); it.Next() {
		if err := s.index.Set(it.Key(), it.Value(), pebble.NoSync); err != nil {
			return err
		}
		s.unread.From = append(bytes.Clone(it.Key()), 0)
	}
	if it.Error() == nil {
		s.unread = local.Range{}
		return nil
	}
	s.indexErr = l.blameIndex(it.Error())
	if !errors.Is(s.indexErr, ErrNeedsRepair) {
		return s.indexErr
	}
	for it.Last(); it.Valid() && bytes.Compare(it.Key(), s.unread.From) >= 0; it.Prev() {
		if err := s.index.Set(it.Key(), it.Value(), pebble.NoSync); err != nil {
			return err
		}
		s.unread.To = bytes.Clone(it.Key())
	}
	return nil
}

// replayAll applies every frame that can be read. A frame from before the index's position fills in only the unread keys.
func (s *salvagedIndex) replayAll(segments segment.Folder, position uint64) error {
	var (
		next      uint64 = 1
		lostOld   bool   // A frame from before the position is gone, as most are in a store that has been in use.
		lostNewer bool   // A frame that the index does not have is gone.
		lastGap   segment.Address
	)
	err := segments.Salvage(segment.Address{}, func(r segment.Record) error {
		if r.Sequence != next {
			lostOld = lostOld || next < position
			lostNewer = lostNewer || r.Sequence > position
		}
		if r.Sequence > next {
			lastGap = r.Address
		}
		next = r.Sequence + 1
		return s.applyChanges(r.Changes, func(c *change) bool {
			if r.Sequence < position && !c.clipTo(s.unread) {
				return false
			}
			if lostNewer {
				s.afterGap = append(s.afterGap, bytes.Clone(c.key))
			}
			// A lost frame may have moved messages out of a page to wait, and the page is then all that leads to them.
			mustKeep := (lostNewer || s.unread.Contains(c.key)) && s.deletesPageFromBefore(c, lastGap)
			return !mustKeep
		})
	})
	if !lostOld && !lostNewer && next >= position && next > 1 {
		s.unread = local.Range{}
	}
	slices.SortFunc(s.afterGap, bytes.Compare)
	return err
}

// deletesPageFromBefore reports whether a change deletes a page of messages that was written before an address.
func (s *salvagedIndex) deletesPageFromBefore(c *change, at segment.Address) bool {
	if c.kind != deleteKey || !local.IsPageKey(c.key) {
		return false
	}
	raw, _ := getRaw(s.index, c.key) // The index is in memory, and a page that is not there fails to decode.
	var page segment.Extent
	_, err := page.Decode(raw)
	return err == nil && page.Before(at)
}

// applyChanges applies the changes that are wanted. The function wanted may narrow a change.
func (s *salvagedIndex) applyChanges(changes []byte, wanted func(*change) bool) error {
	b := s.index.NewBatch()
	defer b.Close()
	err := forEachChange(changes, func(c change) error {
		if !wanted(&c) {
			return nil
		}
		return c.addTo(b)
	})
	if err != nil {
		return err
	}
	return b.Commit(pebble.NoSync)
}
