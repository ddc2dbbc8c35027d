package flow

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/simdc/deviceflow/internal/upstream"
)

const (
	recordSet = "flows"
	// recordFormat 2 added tables, 3 moved them to records of their own, and 4 added order and whole replies.
	recordFormat = 4
	// tablePrefix and a digest name the record of a table's contents. No flow's id begins so.
	tablePrefix = "#"
)

// A record is a flow as the store keeps it. The store's records are the truth, and a proxy follows them.
type record struct {
	Format   int  `json:"format"`
	Flow     Flow `json:"flow"`
	Order    int  `json:"order"`               // of matching
	FromFile bool `json:"from_file,omitempty"` // and not changed through the API since
	Draining bool `json:"draining,omitempty"`  // no longer in the file, or hidden by its flows
	// Claim is set by a conditional removal as it begins. It changes the ETag, so no rival change succeeds.
	Claim string `json:"claim,omitempty"`
	// Stopped says why the flow's dispatcher cannot start, if that is so.
	Stopped string `json:"stopped,omitempty"`

	// The flow's upstream, which may have come from the top of the file of whichever replica stored it.
	Upstream     URLs        `json:"upstream"`
	UpstreamHost string      `json:"upstream_host,omitempty"`
	UpstreamTLS  UpstreamTLS `json:"upstream_tls,omitzero"`

	presetNotes
	Files  files    `json:"files,omitempty"`  // stored here only in format 2
	Tables []string `json:"tables,omitempty"` // the digests of Files
}

// nextRecord returns the record that gives new settings to a flow, which is nil if it is new itself.
func (f *flow) nextRecord(ctx context.Context, c *compiled) (record, error) {
	r := record{Flow: c.given, presetNotes: c.preset, Files: filesOf(c.Flow)}
	r.setUpstream(c.address)
	if f == nil {
		return r, nil
	}
	if s := f.settings.Load(); !s.unreadable {
		r.Stopped = s.record.Stopped
	}
	err := f.keepFiles(ctx, &r)
	return r, err
}

func (r *record) setUpstream(a upstream.Address) {
	r.Upstream, r.UpstreamHost, r.UpstreamTLS = a.URLs(), a.Host, a.TLS
}

func (r record) encode() []byte {
	r.Format, r.Tables, r.Files = recordFormat, slices.Sorted(maps.Keys(r.Files)), nil
	data, _ := json.Marshal(r) // a flow that compiled has no NaN, the only thing JSON refuses
	return data
}

// decodeRecord takes the contents of the flow's tables from those that are stored.
func decodeRecord(data []byte, tables files) (record, error) {
	r := record{Files: files{}}
	if err := json.Unmarshal(data, &r); err != nil {
		return r, err
	}
	if r.Format < 1 || r.Format > recordFormat {
		return r, fmt.Errorf("it has format %d, and this version reads up to %d", r.Format, recordFormat)
	}
	for _, digest := range r.Tables {
		r.Files[digest] = tables[digest]
	}
	return r, nil
}
