package flow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow/config"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/shelf"
)

const (
	// recordSet names the store's set of records that has the flows and their files.
	recordSet = "flows"
	// recordFormat is the format that is written. Format 2 added files, 3 moved them to records of their own,
	// 4 added order and whole replies, 5 the options of traces and the paths of presets that links apply to,
	// and 6 the messages inside connections.
	recordFormat = 6
	// traceOptionsFormat is the first format whose traces are read as they are today.
	traceOptionsFormat = 5
	// filePrefix and a digest name the record of a file's contents. No flow's id begins with this prefix.
	filePrefix = "#"
)

// A record is a flow as the store keeps it.
type record struct {
	Format int  `json:"format"`
	Flow   Flow `json:"flow"`
	// Position is the flow's place in the order of matching. Lower positions come first.
	Position int `json:"order"`
	// FromFile means that the flow came from a flow file, and has not been changed through the API since.
	FromFile bool `json:"from_file,omitempty"`
	// Draining means that the flow takes no requests, and is removed once it is empty. That happens when it has
	// left the flow file, or when the file's flows hide it.
	Draining bool `json:"draining,omitempty"`
	// Claim is random text that goes into the ETag. It is set when the API adds the flow, and anew as a conditional
	// removal begins, so that no outdated change succeeds.
	Claim string `json:"claim,omitempty"`
	// Stopped says why the flow's dispatcher cannot start. It is empty for a healthy flow.
	Stopped string `json:"stopped,omitempty"`

	// These give the flow's upstream even if it came from the top of a flow file, because replicas may have
	// different files and must still agree.
	Upstream     URLs        `json:"upstream"`
	UpstreamHost string      `json:"upstream_host,omitempty"`
	UpstreamTLS  UpstreamTLS `json:"upstream_tls,omitzero"`

	config.PresetExtras

	// Files has the contents of the flow's files. Only format 2 stored them here. Later formats store Digests,
	// and Files is filled from the records that those name.
	Files   config.Files `json:"files,omitempty"`
	Digests []string     `json:"tables,omitempty"`
}

// newRecord returns the record that gives a flow new settings. The flow is nil if it is new itself.
func newRecord(ctx context.Context, compiled *config.Compiled, f *runningFlow) (record, error) {
	r := record{Flow: compiled.Given, PresetExtras: compiled.Extras, Files: config.FilesOf(compiled.Flow)}
	r.setUpstream(compiled.Address)
	if f == nil {
		return r, nil
	}
	if s := f.settings(); !s.unreadable {
		r.Stopped = s.record.Stopped
	}
	inUse, err := f.filesInUse(ctx)
	maps.Copy(r.Files, inUse)
	return r, err
}

// filesInUse returns the files that a change of settings must keep: those of the present strategy, and those of
// earlier strategies whose rounds are still running.
func (f *runningFlow) filesInUse(ctx context.Context) (config.Files, error) {
	s := f.settings()
	if len(s.record.Files) == 0 {
		return nil, nil
	}
	specs, err := dispatcher.StoredStrategies(ctx, f.shelf)
	if errors.Is(err, shelf.ErrDamaged) {
		return s.record.Files, nil // If the state is restored later, it may need any of them.
	}
	if err != nil {
		return nil, err
	}
	inUse := config.Files{}
	for _, spec := range append(specs, s.Strategy) {
		for digest := range config.FilesOf(Flow{Strategy: spec}) {
			if data := s.record.Files[digest]; data != nil {
				inUse[digest] = data
			}
		}
	}
	return inUse, nil
}

func (r *record) setUpstream(address upstream.Address) {
	r.Upstream = address.URLs()
	r.UpstreamHost = address.Host
	r.UpstreamTLS = address.TLS
}

func (r *record) upstream() upstream.Address {
	address, _ := upstream.Parse(r.Upstream...) // setUpstream wrote these URLs.
	address.Host, address.TLS = r.UpstreamHost, r.UpstreamTLS
	return address
}

func (r *record) sameUpstream(other *record) bool {
	return slices.Equal(r.Upstream, other.Upstream) && r.UpstreamHost == other.UpstreamHost && r.UpstreamTLS == other.UpstreamTLS
}

func (r record) encode() []byte {
	r.Format = recordFormat
	r.Digests = slices.Sorted(maps.Keys(r.Files))
	r.Files = nil
	data, _ := json.Marshal(r) // JSON refuses only NaN, which a flow that compiled cannot have.
	return data
}

// decodeRecord reads a record of any format. It takes the contents of the flow's files from storedFiles.
func decodeRecord(data []byte, storedFiles config.Files) (record, error) {
	r := record{Files: config.Files{}}
	if err := json.Unmarshal(data, &r); err != nil {
		return r, err
	}
	if r.Format < 1 || r.Format > recordFormat {
		return r, fmt.Errorf("it has format %d, and this version reads up to %d", r.Format, recordFormat)
	}
	if r.Format < traceOptionsFormat {
		r.Flow.Strategy.KeepTraceReadings()
	}
	for _, digest := range r.Digests {
		r.Files[digest] = storedFiles[digest]
	}
	return r, nil
}

// compile compiles the flow of a record that is stored under id.
func (r *record) compile(compiler *config.Compiler, id string) (*config.Compiled, error) {
	f := r.Flow
	if len(f.Upstream) == 0 {
		f.Upstream = r.Upstream
		f.UpstreamHost = r.UpstreamHost
		f.UpstreamTLS = r.UpstreamTLS
	}
	compiled, err := compiler.CompileStored(f, r.PresetExtras, r.Files)
	if err == nil && compiled.ID != id {
		return nil, fmt.Errorf("they have the id %s", compiled.ID)
	}
	return compiled, err
}
