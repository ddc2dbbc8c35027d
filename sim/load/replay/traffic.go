// Package replay turns recorded traffic into the steps of visits. It reads the proxy's recordings, HAR files and access logs.
// Of a request's URL it keeps only the path and the query, so nothing is ever sent to a host that a file names.
//
// It serves the deviceflow command, and its names may change in any release.
package replay

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/simdc/deviceflow/internal/recording"
	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/wire"
)

// MaxFile limits a file to replay, unzipped, in bytes.
const MaxFile = 1 << 30

// A request is one that has been recorded.
type request struct {
	recording.Request
	// status is what the service answered then, or zero if that is not known.
	status int
	// at is counted from the first request of the file.
	at time.Duration
}

// Traffic is the requests of one file.
type Traffic struct {
	file, kind string
	requests   []request
	// sessions says that the requests of one device belong together. An access log's do not, since many may share an address.
	sessions bool
	// visits has the requests of each visit, in order of their beginnings. At first each request is a visit of its own.
	visits  [][]request
	grouped bool

	notes []string
	// leftOut counts the entries that cannot be replayed, by the reason.
	leftOut map[string]int
}

// Read reads a file of any of the three kinds. Its errors are of type *sheet.Error.
func Read(name string, data []byte) (*Traffic, error) {
	t := &Traffic{file: name, leftOut: map[string]int{}}
	text, err := decode(name, data)
	if err != nil {
		return nil, t.errorAt(0, err)
	}
	switch start := bytes.TrimSpace(text); {
	case !bytes.HasPrefix(start, []byte("{")):
		t.kind, err = "an access log", t.readLog(text)
	case gjson.GetBytes(start, "log").IsObject():
		t.kind, t.sessions, err = "a HAR file", true, t.readHAR(text)
	default:
		t.kind, t.sessions, err = "a recording", true, t.readRecording(text)
	}
	if err != nil {
		return nil, err
	}
	if len(t.requests) == 0 {
		return nil, t.errorAt(0, errors.New("there is no request to replay"))
	}

	slices.SortStableFunc(t.requests, func(a, b request) int { return a.Time.Compare(b.Time) })
	for i := range t.requests {
		t.requests[i].at = t.requests[i].Time.Sub(t.requests[0].Time)
	}
	t.visits = slices.AppendSeq(make([][]request, 0, len(t.requests)), slices.Chunk(t.requests, 1))
	return t, nil
}

func decode(name string, data []byte) ([]byte, error) {
	in, err := sheet.Decode(name, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(in, MaxFile+1))
	if len(text) > MaxFile {
		return nil, fmt.Errorf("is over the limit of %s", humanize.IBytes(MaxFile))
	}
	return text, err
}

func (t *Traffic) errorAt(line int, err error) error {
	return &sheet.Error{File: t.file, Line: line, Err: err}
}

// ownHeaders describe the recorded connection or its framing, which a replay has of its own.
var ownHeaders = strings.Fields(`host content-length transfer-encoding connection keep-alive proxy-connection proxy-authorization
	upgrade expect trailer http2-settings`)

func isOwnHeader(name string) bool {
	return slices.ContainsFunc(ownHeaders, func(own string) bool { return len(own) == len(name) && strings.EqualFold(own, name) })
}

// add checks a request, and keeps it without the headers that are not to be replayed.
func (t *Traffic) add(r request) error {
	r.Target = string(wire.OriginForm([]byte(r.Target)))
	r.Target, _, _ = strings.Cut(r.Target, "#")
	if !strings.HasPrefix(r.Target, "/") {
		t.leftOut["without a path"]++
		return nil
	}
	if !httpguts.ValidHeaderFieldName(r.Method) {
		return fmt.Errorf("%.40q is no method", r.Method)
	}
	if err := sheet.CheckYear(r.Time); err != nil {
		return err
	}
	kept := r.Headers[:0]
	for _, header := range r.Headers {
		name, value, _ := strings.Cut(header, ":")
		switch {
		case name == "" || isOwnHeader(name): // HTTP/2's pseudo-fields begin with a colon.
		case !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value):
			return fmt.Errorf("the header %.40q is malformed", name)
		default:
			kept = append(kept, header)
		}
	}
	r.Headers = kept
	t.requests = append(t.requests, r)
	return nil
}

func (t *Traffic) length() time.Duration { return t.requests[len(t.requests)-1].at }

// Stretch makes the requests take this long from the first to the last. Zero leaves them as they are.
func (t *Traffic) Stretch(over time.Duration) error {
	length := t.length()
	switch {
	case over == 0:
		return nil
	case over < 0:
		return errors.New("cannot be negative")
	case length == 0:
		return errors.New("cannot stretch requests that were all made at one instant")
	}
	for i := range t.requests {
		t.requests[i].at = time.Duration(float64(t.requests[i].at) / float64(length) * float64(over))
	}
	return nil
}

// HasSessions reports whether the file shows which requests belong to one device.
func (t *Traffic) HasSessions() bool { return t.sessions }

// GroupByDevice makes one visit of all the requests of each device, if the file has sessions. In each visit, the device that
// replays it takes the place of the recorded one.
func (t *Traffic) GroupByDevice() {
	if !t.sessions {
		return
	}
	t.nameTheUnnamed()
	t.visits, t.grouped = nil, true
	type sender struct{ device, client string }
	visitOf := map[sender]int{}
	for _, r := range t.requests {
		key := sender{device: r.Device}
		if r.Device == "" {
			key.client = r.Client
		}
		if _, known := visitOf[key]; !known {
			visitOf[key] = len(t.visits)
			t.visits = append(t.visits, nil)
		}
		t.visits[visitOf[key]] = append(t.visits[visitOf[key]], r)
	}
}

// nameTheUnnamed gives a request without a device to the only device that has used its address, if there is just one.
func (t *Traffic) nameTheUnnamed() {
	only := map[string]string{}
	for _, r := range t.requests {
		if first, seen := only[r.Client]; r.Device != "" && !seen {
			only[r.Client] = r.Device
		} else if r.Device != "" && first != r.Device {
			only[r.Client] = ""
		}
	}
	for i := range t.requests {
		t.requests[i].Device = cmp.Or(t.requests[i].Device, only[t.requests[i].Client])
	}
}

// Visits returns how many visits the file has.
func (t *Traffic) Visits() int { return len(t.visits) }

// Starts returns when each visit began, counted from the first.
func (t *Traffic) Starts() (starts []time.Duration) {
	for _, visit := range t.visits {
		starts = append(starts, visit[0].at)
	}
	return starts
}

// describe says in sentences how the file was read.
func (t *Traffic) describe() []string {
	length := t.requests[len(t.requests)-1].Time.Sub(t.requests[0].Time).Round(time.Millisecond)
	reading := fmt.Sprintf("%s is %s of %s over %v", sheet.Plain(t.file), t.kind, count(len(t.requests), "request"), length)
	if t.grouped {
		reading += ", from " + count(len(t.visits), "device")
	}
	notes := append([]string{reading + "."}, t.notes...)
	for _, reason := range slices.Sorted(maps.Keys(t.leftOut)) {
		notes = append(notes, fmt.Sprintf("The replay leaves out %s %s.", count(t.leftOut[reason], "entry"), reason))
	}
	return notes
}

func count(n int, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, noun, "")
}
