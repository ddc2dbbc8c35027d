package local

import (
	"bytes"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/simdc/deviceflow/shelf"
)

const (
	maxRecentPages = 256      // of one shelf
	maxRecentBytes = 64 << 20 // of all shelves
)

// recent is the end of a log, kept in memory. It spares a dispatcher that keeps up two searches of the
// engine for each page, which is for each message when many flows share the traffic.
type recent struct {
	pages []recentPage  // consecutive, up to the tail
	total *atomic.Int64 // bytes kept by all shelves
	// following is set while the reader takes pages as they come. Otherwise a copy would be wasted.
	following bool
}

type recentPage struct {
	shelf.Page
	data []byte // nil if it was not kept, or has been taken
}

func (r *recent) add(p recentPage) {
	if len(r.pages) == maxRecentPages {
		r.following = r.following && r.pages[0].data == nil
		r.forget(r.pages[0].End)
	}
	if r.following && r.total.Load() < maxRecentBytes {
		r.total.Add(int64(len(p.data)))
		p.data = bytes.Clone(p.data)
	} else {
		p.data = nil
	}
	r.pages = append(r.pages, p)
}

func (r *recent) search(from uint64) int {
	return sort.Search(len(r.pages), func(i int) bool { return r.pages[i].End > from })
}

// from returns the pages that end after a number, or none unless it has them all.
func (r *recent) from(number uint64) []recentPage {
	if len(r.pages) == 0 || number < r.pages[0].First {
		return nil
	}
	return r.pages[r.search(number):]
}

// take hands over the kept pages from a number on, until they pass maxBytes.
func (r *recent) take(from uint64, maxBytes int) (taken []recentPage) {
	pages := r.from(from)
	for i := 0; i < len(pages) && pages[i].data != nil && (i == 0 || maxBytes > 0); i++ {
		taken, maxBytes = append(taken, pages[i]), maxBytes-len(pages[i].data)
		r.release(&pages[i])
	}
	return taken
}

// forget drops the pages that end at or before a number.
func (r *recent) forget(upTo uint64) {
	n := r.search(upTo)
	for i := range n {
		r.release(&r.pages[i])
	}
	r.pages = slices.Delete(r.pages, 0, n)
}

func (r *recent) release(p *recentPage) {
	r.total.Add(-int64(len(p.data)))
	p.data = nil
}
