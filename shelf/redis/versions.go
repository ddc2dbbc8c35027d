package redis

import "sync"

// maxVersions bounds how many sets' versions a store remembers, since every task has sets of its own.
// Forgetting one costs a whole read of that set.
const maxVersions = 4096

// A version names the contents of a set of records. The revision alone cannot: after a failover has
// lost a swap, another swap makes the same revision again.
type version struct {
	revision uint64
	// token was drawn at random by the swap that made this version.
	token string
}

// versions remembers the version of each set that a store last read or wrote, because the store's
// callers know only revisions. The zero value is ready to use.
type versions struct {
	mu    sync.Mutex
	bySet map[string]seenVersion
}

type seenVersion struct {
	version
	// reused says that the store has seen this revision with another token too.
	reused bool
}

// token returns the last token seen with a revision, or "" if that revision is not remembered.
func (v *versions) token(set string, revision uint64) (token string, reused bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	seen := v.bySet[set]
	if seen.revision != revision {
		return "", false
	}
	return seen.token, seen.reused
}

// remember records the version of a set that was just read or written. A full table is emptied first.
func (v *versions) remember(set string, current version) {
	v.mu.Lock()
	defer v.mu.Unlock()
	last, found := v.bySet[set]
	if v.bySet == nil || (!found && len(v.bySet) >= maxVersions) {
		v.bySet = map[string]seenVersion{}
	}
	reused := last.revision == current.revision && (last.reused || last.token != current.token)
	v.bySet[set] = seenVersion{version: current, reused: reused}
}
