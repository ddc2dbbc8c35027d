package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sim/ray"
)

// A task has sets of records of its own, apart because they are read at different times.
const (
	sourceSet     = "source"     // the task file
	checkpointSet = "checkpoint" // what the next attempt starts from
	viewSet       = "view"       // what users look at: the result, the progress and the log
	filesSet      = "files/"     // and a number: one piece of a zip archive

	pieceSize = 4 << 20
)

var errTaken = errors.New("another replica has taken the task over")

// A locker is one task's sets.
type locker struct {
	store Store
	key   string
}

type storedSource struct {
	Source
	Pieces int `json:"pieces,omitempty"` // of its files; with any, Dir is a folder among them
}

func (l locker) name(set string) string { return "task/" + l.key + "/" + set }

func (l locker) read(ctx context.Context, set string) (map[string][]byte, error) {
	records, _, err := l.store.Records(ctx, l.name(set), 0)
	return records, err
}

// fill stores a task file, and a zip archive of its files if it has any.
func (l locker) fill(ctx context.Context, s Source, archive []byte) error {
	pieces := slices.Collect(slices.Chunk(archive, pieceSize))
	data, err := json.Marshal(storedSource{s, len(pieces)})
	if err == nil {
		err = l.store.Swap(ctx, l.name(sourceSet), 0, map[string][]byte{"source": data})
	}
	for i := 0; i < len(pieces) && err == nil; i++ {
		err = l.store.Swap(ctx, l.name(filesSet+strconv.Itoa(i)), 0, map[string][]byte{"piece": pieces[i]})
	}
	return err
}

func (l locker) source(ctx context.Context) (s storedSource, err error) {
	records, err := l.read(ctx, sourceSet)
	if err == nil && records["source"] != nil {
		err = json.Unmarshal(records["source"], &s)
	}
	return s, err
}

func (l locker) unpack(ctx context.Context, s storedSource, root string) error {
	var archive []byte
	for i := range s.Pieces {
		records, err := l.read(ctx, filesSet+strconv.Itoa(i))
		if err != nil {
			return retryable{fmt.Errorf("read the task's files: %w", err)}
		}
		archive = append(archive, records["piece"]...)
	}
	return ray.Unzip(archive, root, s.Dir)
}

// empty deletes all that the locker holds. The source goes last, since it counts the pieces.
func (l locker) empty(ctx context.Context) error {
	s, err := l.source(ctx)
	if err != nil {
		return err
	}
	sets := []string{checkpointSet, viewSet}
	for i := range s.Pieces {
		sets = append(sets, filesSet+strconv.Itoa(i))
	}
	for _, set := range append(sets, sourceSet) {
		if err := l.store.DeleteSet(ctx, l.name(set)); err != nil {
			return err
		}
	}
	return nil
}

// A pen writes one set for one attempt. Once a later attempt has written there, it changes nothing.
type pen struct {
	locker
	set      string
	attempt  int
	revision uint64
}

// take reads the set and shuts earlier attempts out of it, as one step.
func (p *pen) take(ctx context.Context) (map[string][]byte, error) {
	for {
		records, revision, err := p.store.Records(ctx, p.name(p.set), 0)
		if err != nil {
			return nil, err
		}
		if number(records["attempt"]) > p.attempt {
			return nil, errTaken
		}
		if p.revision = revision; p.attempt == 1 {
			return records, nil // there is nobody to shut out
		}
		if err := p.swap(ctx, map[string][]byte{}); !errors.Is(err, shelf.ErrStale) {
			return records, err
		}
	}
}

func (p *pen) write(ctx context.Context, changes map[string][]byte) error {
	for {
		if err := p.swap(ctx, changes); !errors.Is(err, shelf.ErrStale) {
			return err
		}
		if _, err := p.take(ctx); err != nil {
			return err
		}
	}
}

func (p *pen) swap(ctx context.Context, changes map[string][]byte) error {
	changes["attempt"] = []byte(strconv.Itoa(p.attempt))
	err := p.store.Swap(ctx, p.name(p.set), p.revision, changes)
	if err == nil {
		p.revision++
	}
	return err
}
