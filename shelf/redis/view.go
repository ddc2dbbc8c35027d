package redis

import "github.com/simdc/deviceflow/shelf"

// A view is what this process's dispatcher has seen of a shelf. Each listing and each commit asks Redis to confirm it,
// because a crash or a failover may have taken back writes that the dispatcher has already acted on.
type view struct {
	replica shelf.ReplicaID
	// fence is zero if this process does not dispatch the shelf.
	fence shelf.Fence
	// version is the version of the last commit.
	version uint64
	// lastListed is the last page that Pages has returned.
	lastListed shelf.Page

	// readerKeepsUp says that the dispatcher has read all that was listed. The next listing then brings small pages
	// along, which saves a call of the script for each message when many flows share the traffic.
	readerKeepsUp bool
	// prefetched has the messages of those pages, for the next Read.
	prefetched []shelf.Message
}

// maxPrefetch is how many bytes of pages a listing may bring along.
const maxPrefetch = 16 << 10

// lastListedArgs returns the arguments for log_intact in lua/shelf.lua.
func (v view) lastListedArgs() []any {
	return []any{pageID(v.lastListed), v.lastListed.End, v.lastListed.At.UnixMicro()}
}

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
