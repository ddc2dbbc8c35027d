package redis

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/simdc/deviceflow/shelf"
)

const (
	// cacheBytes is how much of their pages' data the views keep in all, unless there are thousands of them.
	cacheBytes = 32 << 20
	// maxViewPages bounds each of a view's two lists of pages.
	maxViewPages = 1024
)

// A view is what this process's dispatcher has seen of a shelf. Each append, listing and commit asks Redis to confirm it,
// because a crash or a failover may have taken back writes that the dispatcher has already acted on.
//
// A view also keeps the newest pages. So a dispatcher that keeps up need not ask Redis for what its own process has appended.
type view struct {
	// fence is zero if this process does not dispatch the shelf.
	fence shelf.Fence
	// version is the version of the last commit.
	version uint64
	// lastListed is the last page that Pages has returned.
	lastListed shelf.Page

	// unlisted has the pages after lastListed that this process has appended.
	unlisted []ownPage
	// incomplete says that the log may have new pages besides those.
	incomplete bool
	// unread has some of the listed pages with their data, in order.
	unread []storedPage
	// cached is the size of the data in unlisted and unread.
	cached int

	// hasRead says that the dispatcher has read something. Until then no data is kept for it.
	hasRead bool
	// readerKeepsUp says that the dispatcher has read all that was listed. The next listing then brings small pages along.
	readerKeepsUp bool
}

// An ownPage is a page that this process has appended. It has no data if the view had no room for that.
type ownPage struct {
	storedPage
	// previousAt is as in [appendReceipt].
	previousAt int64
}

// follows reports whether Redis had p right after another page. The numbers alone cannot tell, since a failover
// may have lost the other page, and given its numbers out again.
func (p ownPage) follows(other shelf.Page) bool {
	if p.First != other.End {
		return false
	}
	if p.First == 0 {
		return p.previousAt == 0
	}
	return p.previousAt == other.At.UnixMicro()
}

// cacheShare returns how many bytes of data each view may keep.
func (s *Store) cacheShare() int { return max(cacheBytes/(1+int(s.shelfCount.Load())), maxPrefetch) }

// lastListedArgs returns the arguments for log_intact in lua/shelf.lua.
func (v *view) lastListedArgs() []any {
	return []any{pageID(v.lastListed), v.lastListed.End, v.lastListed.At.UnixMicro()}
}

// currentView returns a copy of the view, whose lists must not be used.
func (s *flowShelf) currentView() view {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view
}

// updateView changes the view, if it still belongs to the dispatcher that has this fence.
func (s *flowShelf) updateView(fence shelf.Fence, change func(*view)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fence != 0 && fence == s.view.fence {
		change(&s.view)
	}
}

// recordAppend adds a batch's pages to the view, and signals them. The append was made with the given fence.
func (s *flowShelf) recordAppend(fence shelf.Fence, b *shelf.Batch, r appendReceipt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := &s.view
	if fence == 0 || fence != v.fence || len(r.Displaced) > 0 || len(v.unlisted) >= maxViewPages {
		v.incomplete = true
		s.signal(r.Tail.Next)
		return
	}
	if r.Tail.Next == v.lastListed.End && r.at.Equal(v.lastListed.At) {
		return // A listing has overtaken the receipt, so the dispatcher knows of the pages.
	}

	first := r.Tail.Next
	for _, d := range b.Drafts {
		first -= uint64(d.Count)
	}
	for i, d := range b.Drafts {
		p := ownPage{previousAt: r.previousAt}
		p.Page = shelf.Page{First: first, End: first + uint64(d.Count), At: r.at}
		if i > 0 {
			p.previousAt = r.at.UnixMicro()
		}
		if v.hasRead && v.cached+len(d.Data) <= s.store.cacheShare() {
			p.data = bytes.Clone(d.Data)
			v.cached += len(p.data)
		}
		v.unlisted = append(v.unlisted, p)
		first = p.End
	}
	s.signal(r.Tail.Next)
}

// listOwnPages is Pages without Redis. If it returns no pages, the caller must ask Redis, with the view that it returns.
func (s *flowShelf) listOwnPages(from uint64, limit int) ([]shelf.Page, view) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := &s.view
	if v.incomplete || from != v.lastListed.End || len(v.unlisted) > limit || !v.unlistedAreNext() {
		v.incomplete = false
		return nil, *v
	}
	pages := make([]shelf.Page, len(v.unlisted))
	for i, p := range v.unlisted {
		pages[i] = p.Page
		v.markListed(p.storedPage)
	}
	clear(v.unlisted)
	v.unlisted = v.unlisted[:0]
	return pages, *v
}

// unlistedAreNext reports whether the unlisted pages follow the last listed one without a gap.
func (v *view) unlistedAreNext() bool {
	previous := v.lastListed
	for _, p := range v.unlisted {
		if !p.follows(previous) {
			return false
		}
		previous = p.Page
	}
	return true
}

// recordListing takes note of pages that Redis has listed. The view keeps their data while it has less than room bytes.
func (v *view) recordListing(listed []storedPage, room int) {
	for _, p := range listed {
		for len(v.unlisted) > 0 && v.unlisted[0].End <= p.End {
			own := v.popUnlisted()
			if p.data == nil && own.First == p.First && own.End == p.End && own.At.Equal(p.At) {
				p.data = own.data
			}
		}
		if v.cached+len(p.data) > room {
			p.data = nil
		}
		v.cached += len(p.data)
		v.markListed(p)
	}
	// Redis may have listed a page in an earlier call, before that page's receipt came.
	for len(v.unlisted) > 0 && v.unlisted[0].End <= v.lastListed.End {
		v.popUnlisted()
	}
}

func (v *view) popUnlisted() ownPage {
	first := v.unlisted[0]
	v.unlisted[0] = ownPage{}
	v.unlisted = v.unlisted[1:]
	v.cached -= len(first.data)
	return first
}

// markListed makes p the last listed page, and keeps its data for Read. That data is already counted in cached.
func (v *view) markListed(p storedPage) {
	v.lastListed = p.Page
	v.readerKeepsUp = false
	n := len(v.unread)
	inOrder := n == 0 || v.unread[n-1].End <= p.First
	if p.data != nil && inOrder && n < maxViewPages {
		v.unread = append(v.unread, p)
	} else {
		v.cached -= len(p.data)
	}
}

// findUnread returns the index of the unread page that has a message.
func (v *view) findUnread(number uint64) (int, bool) {
	i, _ := slices.BinarySearchFunc(v.unread, number+1, func(p storedPage, end uint64) int { return cmp.Compare(p.End, end) })
	return i, i < len(v.unread) && v.unread[i].First <= number
}

// takeUnread removes the page that has the message from, and those that follow it until there are maxBytes, and returns them.
func (v *view) takeUnread(from uint64, maxBytes int) []storedPage {
	first, found := v.findUnread(from)
	if !found {
		return nil
	}
	end, size := first+1, len(v.unread[first].data)
	for end < len(v.unread) && size < maxBytes && v.unread[end].First == v.unread[end-1].End {
		size += len(v.unread[end].data)
		end++
	}
	taken := slices.Clone(v.unread[first:end])
	v.unread = slices.Delete(v.unread, first, end)
	v.cached -= size
	return taken
}

// forgetPages drops the pages that a commit has freed, which Read must not return.
func (v *view) forgetPages(freed []shelf.Page) {
	for _, p := range freed {
		v.takeUnread(p.First, 0)
		v.incomplete = v.incomplete || p.End > v.lastListed.End
	}
}

// forgetAllPages drops all the pages that the view keeps.
func (v *view) forgetAllPages() {
	v.unlisted = nil
	v.unread = nil
	v.cached = 0
}
