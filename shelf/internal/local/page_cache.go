package local

import (
	"bytes"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/simdc/deviceflow/shelf"
)

const (
	maxCachedPages = 256      // for one shelf
	maxCachedBytes = 64 << 20 // for all shelves together
)

// A pageCache keeps the newest pages of a log in memory. A dispatcher that keeps up with the appends then need not
// search the engine twice for each page, to list it and to read it. When many flows share the traffic, that would
// be twice for each message.
type pageCache struct {
	// pages are consecutive, and reach up to the last page that has been written.
	pages []cachedPage
	// totalBytes counts the data that the caches of all shelves hold.
	totalBytes *atomic.Int64
	// readerKeepsUp says that the reader takes pages as they come. Otherwise a copy of their data would be wasted.
	readerKeepsUp bool
}

type cachedPage struct {
	shelf.Page
	// data is nil if the cache did not keep it, or has handed it to the reader.
	data []byte
}

// add adds the log's newest page. It copies the data, if it keeps that.
func (c *pageCache) add(p cachedPage) {
	if len(c.pages) == maxCachedPages {
		oldest := c.pages[0]
		if oldest.data != nil { // The reader never came for it.
			c.readerKeepsUp = false
		}
		c.forget(oldest.End)
	}
	if c.readerKeepsUp && c.totalBytes.Load() < maxCachedBytes {
		c.totalBytes.Add(int64(len(p.data)))
		p.data = bytes.Clone(p.data)
	} else {
		p.data = nil
	}
	c.pages = append(c.pages, p)
}

// search returns where c.pages has the first page that ends after the given number.
func (c *pageCache) search(number uint64) int {
	return sort.Search(len(c.pages), func(i int) bool { return c.pages[i].End > number })
}

// pagesIn returns the pages that end after the number from, and not after the number upTo. It returns none if the
// cache does not reach back so far.
func (c *pageCache) pagesIn(from, upTo uint64) []cachedPage {
	if len(c.pages) == 0 || from < c.pages[0].First || from >= upTo {
		return nil
	}
	return c.pages[c.search(from):c.search(upTo)]
}

// take hands over the data of the pages that pagesIn returns. It stops at a page whose data it does not
// have, or once it has handed over maxBytes.
func (c *pageCache) take(from, upTo uint64, maxBytes int) (taken []cachedPage) {
	pages := c.pagesIn(from, upTo)
	for i := range pages {
		p := &pages[i]
		if p.data == nil {
			break
		}
		taken = append(taken, *p)
		maxBytes -= len(p.data)
		c.dropData(p)
		if maxBytes <= 0 {
			break
		}
	}
	return taken
}

// forget drops the pages that end at or before the number upTo.
func (c *pageCache) forget(upTo uint64) {
	n := c.search(upTo)
	for i := range n {
		c.dropData(&c.pages[i])
	}
	c.pages = slices.Delete(c.pages, 0, n)
}

func (c *pageCache) dropData(p *cachedPage) {
	c.totalBytes.Add(-int64(len(p.data)))
	p.data = nil
}
