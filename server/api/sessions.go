package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

const (
	sessionSet     = "sessions"
	sessionKey     = "state"
	sessionVersion = 1

	maxSessions  = 256
	maxUsedLinks = 1000
	// clockSkew is how long a used link is remembered after it expires, for replicas whose clocks are behind.
	clockSkew = time.Hour
	// storeTimeout is shorter than the web page's timeout for a call, so that the page can show the store's error.
	storeTimeout = 5 * time.Second
)

var (
	errLinkUsed     = unauthorized("this link has been used; `deviceflow web` prints a new one")
	errSessionEnded = unauthorized("this session has ended; sign in again")
	errTooManyLinks = unavailable("the limit of %d links in two hours is reached; sign in with the token", maxUsedLinks)
)

// A recordStore is the part of a shelf.Store that sessions use.
type recordStore interface {
	Records(ctx context.Context, set string, known uint64) (map[string][]byte, uint64, error)
	Swap(ctx context.Context, set string, revision uint64, changes map[string][]byte) error
}

// sessions keeps the open sessions and the used links in the store, where every replica reads them. It has no
// cache, because a replica that cannot reach the store cannot know that a session is still open.
type sessions struct{ store recordStore }

// A sessionRecord is what the store keeps. It lists open sessions rather than ended ones, so losing an entry lets nobody in.
// An id is no secret, since a pass also needs the token's signature.
type sessionRecord struct {
	Version   int            `json:"version"`
	Open      []storedExpiry `json:"open"` // the oldest first
	UsedLinks []storedExpiry `json:"used_links"`
}

// A storedExpiry is the stored form of a pass.
type storedExpiry struct {
	ID      string `json:"id"`
	Expires int64  `json:"expires"` // in Unix seconds
}

func hasID(id string) func(storedExpiry) bool {
	return func(e storedExpiry) bool { return e.ID == id }
}

func expiredBy(t time.Time) func(storedExpiry) bool {
	return func(e storedExpiry) bool { return e.Expires <= t.Unix() }
}

// start opens a session, and marks the link as used unless link is nil. Past maxSessions, the oldest session ends.
func (s sessions) start(ctx context.Context, link *pass) (pass, error) {
	session := newPass(sessionPass, sessionLifetime)
	err := s.update(ctx, func(r *sessionRecord) error {
		if slices.ContainsFunc(r.Open, hasID(session.id)) {
			return nil // An earlier attempt was stored, though its answer was lost.
		}
		if link != nil {
			if slices.ContainsFunc(r.UsedLinks, hasID(link.id)) {
				return errLinkUsed
			}
			if len(r.UsedLinks) >= maxUsedLinks {
				return errTooManyLinks
			}
			r.UsedLinks = append(r.UsedLinks, storedExpiry{link.id, link.expires})
		}
		r.Open = append(r.Open, storedExpiry{session.id, session.expires})
		r.Open = r.Open[max(0, len(r.Open)-maxSessions):]
		return nil
	})
	return session, err
}

// end ends one session, or all of them if session is nil.
func (s sessions) end(ctx context.Context, session *pass) error {
	return s.update(ctx, func(r *sessionRecord) error {
		if session == nil {
			r.Open = nil
		} else {
			r.Open = slices.DeleteFunc(r.Open, hasID(session.id))
		}
		return nil
	})
}

// check returns nil if the session is open.
func (s sessions) check(ctx context.Context, session pass) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	record, _, err := s.read(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(record.Open, hasID(session.id)) {
		return errSessionEnded
	}
	return nil
}

// read returns the stored record, and the revision that a Swap must give to replace it.
func (s sessions) read(ctx context.Context) (record sessionRecord, revision uint64, err error) {
	records, revision, err := s.store.Records(ctx, sessionSet, 0)
	if err != nil {
		return record, 0, fmt.Errorf("read the sessions from the store: %w", err)
	}
	data, stored := records[sessionKey]
	if !stored {
		return sessionRecord{Version: sessionVersion}, revision, nil
	}
	err = json.Unmarshal(data, &record)
	if record.Version > sessionVersion {
		return record, 0, fmt.Errorf("the sessions are stored in format %d, and this build reads up to %d",
			record.Version, sessionVersion)
	}
	if err != nil {
		return record, 0, fmt.Errorf("the stored sessions are damaged: %w", err)
	}
	return record, revision, nil
}

// update reads the record, drops its expired entries, applies change, and stores the result.
// It starts again if another replica wrote first, so change may be called more than once.
func (s sessions) update(ctx context.Context, change func(*sessionRecord) error) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	for ctx.Err() == nil {
		record, revision, err := s.read(ctx)
		if err != nil {
			return err
		}
		record.Open = slices.DeleteFunc(record.Open, expiredBy(time.Now()))
		record.UsedLinks = slices.DeleteFunc(record.UsedLinks, expiredBy(time.Now().Add(-clockSkew)))
		if err := change(&record); err != nil {
			return err
		}
		data, err := json.Marshal(record)
		if err != nil {
			return err
		}
		err = s.store.Swap(ctx, sessionSet, revision, map[string][]byte{sessionKey: data})
		if err == nil {
			return nil
		}
		if !errors.Is(err, shelf.ErrStale) {
			return fmt.Errorf("store the sessions: %w", err)
		}
	}
	return fmt.Errorf("store the sessions: %w", ctx.Err())
}
