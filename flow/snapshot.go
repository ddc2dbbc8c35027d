package flow

import (
	"bytes"
	"fmt"
	"maps"

	"github.com/simdc/deviceflow/flow/config"
	"github.com/simdc/deviceflow/sorter/relay"
)

// A snapshot is the catalog at one revision of the store's records. It does not change.
type snapshot struct {
	revision uint64
	// records has all the records as they are stored, by name.
	records map[string][]byte
	// files has the contents of the records that are files. Each is stored once, however many flows use it.
	files config.Files
	// flows is in the order of matching.
	flows []*runningFlow
	byID  map[string]*runningFlow
}

func (s *snapshot) find(id string) (*runningFlow, error) {
	if f := s.byID[id]; f != nil {
		return f, nil
	}
	return nil, fmt.Errorf("flow %q: %w", id, ErrNotFound)
}

// edits are new records for some flows, by id. A nil record removes its flow.
type edits map[string]*record

// changesFor returns the changes to the store's records that make the edits. They add the files that the edited
// flows name, and delete those that no flow names any more.
func (s *snapshot) changesFor(e edits) map[string][]byte {
	changes := map[string][]byte{}
	for id, r := range e {
		if r == nil {
			changes[id] = nil
		} else if data := r.encode(); !bytes.Equal(data, s.records[id]) {
			changes[id] = data
		}
	}
	needed := s.filesAfter(e)
	for digest, data := range needed {
		if s.files[digest] == nil {
			changes[filePrefix+digest] = data
		}
	}
	for digest := range s.files {
		if needed[digest] == nil {
			changes[filePrefix+digest] = nil
		}
	}
	return changes
}

// filesAfter returns the files that the flows will need once the edits are made.
func (s *snapshot) filesAfter(e edits) config.Files {
	needed := config.Files{}
	for _, r := range e {
		if r != nil {
			maps.Copy(needed, r.Files)
		}
	}
	for _, f := range s.flows {
		if _, edited := e[f.id]; edited {
			continue
		}
		if settings := f.settings(); settings.unreadable {
			maps.Copy(needed, s.files) // A damaged record may name any of the files.
		} else {
			maps.Copy(needed, settings.record.Files)
		}
	}
	return needed
}

// recordsAfter returns a copy of the records with some changes made.
func (s *snapshot) recordsAfter(changes map[string][]byte) map[string][]byte {
	records := maps.Clone(s.records)
	for name, data := range changes {
		if data == nil {
			delete(records, name)
		} else {
			records[name] = data
		}
	}
	return records
}

// routes returns the routes of the flows that take requests, in the order of matching.
func (s *snapshot) routes() []*relay.Route {
	routes := make([]*relay.Route, 0, len(s.flows))
	for _, f := range s.flows {
		if settings := f.settings(); settings.takesRequests() {
			routes = append(routes, settings.route)
		}
	}
	return routes
}
