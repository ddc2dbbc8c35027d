package local

import (
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/simdc/deviceflow/shelf"
)

func TestCachedPagesAreCountedWhileTheyAreKept(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, next := pageCache{totalBytes: new(atomic.Int64)}, uint64(0)
		number := func(t *rapid.T) uint64 { return rapid.Uint64Range(0, next).Draw(t, "number") }
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				c.readerKeepsUp = rapid.Bool().Draw(t, "keeps up")
				for range rapid.IntRange(1, maxCachedPages).Draw(t, "pages") {
					data := []byte{byte(next)}
					c.add(cachedPage{shelf.Page{First: next, End: next + 1}, data})
					data[0]++ // an appender reuses its buffer
					next++
				}
			},
			"take": func(t *rapid.T) {
				from := number(t)
				for i, p := range c.take(from, next, rapid.IntRange(0, 50).Draw(t, "bytes")) {
					if want := from + uint64(i); p.First != want || p.data[0] != byte(want) {
						t.Fatalf("took %+v for page %d", p, want)
					}
				}
			},
			"forget": func(t *rapid.T) { c.forget(number(t)) },
			"": func(t *rapid.T) {
				kept := 0
				for _, p := range c.pages {
					kept += len(p.data)
				}
				if counted := c.totalBytes.Load(); counted != int64(kept) || len(c.pages) > maxCachedPages {
					t.Fatalf("%d pages keep %d bytes, and %d are counted", len(c.pages), kept, counted)
				}
			},
		})
	})
}
