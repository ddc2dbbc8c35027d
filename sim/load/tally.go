package load

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/dispatcher/journal"
)

const (
	// maxBins bounds the timeline. When a test outgrows it, neighbouring bins are merged.
	maxBins = 400
	// maxKinds bounds the kinds of error.
	maxKinds = 64
)

// A tally sums up entries in any order, in bounded memory.
type tally struct {
	settled, sent, ok, errors int
	fates                     map[string]int
	statuses                  map[int]int
	kinds                     map[string]*ErrorKind

	latency, service, lateness histogram

	origin                     time.Time
	first, last                time.Duration // since origin: the earliest due time, and the latest end
	lastDue, lastSent, binSize time.Duration
	bins                       map[int64]*bin
}

// A bin is one stretch of the timeline. Messages count in the bin of their due time, but for sent.
type bin struct {
	due, dropped, ok, errors, sent int
	latency                        histogram
}

// binsFor returns how many bins suit a number of messages. With only a message or two in each, they would
// show the rounding and not the traffic.
func binsFor(messages int) time.Duration { return time.Duration(max(messages/20, 20)) }

// newTally gives bins a round size if told how many entries to expect over how long. A plan of a round
// length then fills its last bin, and does not seem to droop.
func newTally(origin time.Time, span time.Duration, entries int) *tally {
	t := &tally{
		fates: map[string]int{}, statuses: map[int]int{}, kinds: map[string]*ErrorKind{}, bins: map[int64]*bin{},
		latency: newHistogram(3), service: newHistogram(3), lateness: newHistogram(3),
		origin: origin, first: math.MaxInt64, binSize: time.Millisecond,
	}
	for step := 0; span/t.binSize > min(binsFor(entries), maxBins/2); step++ {
		t.binSize = t.binSize * []time.Duration{4, 5, 4}[step%3] / 2 // 1, 2, 5, 10 and so on
	}
	return t
}

// add needs the entry's times to lie from firstYear to lastYear, or its sums would overflow.
func (t *tally) add(e *journal.Entry) {
	due, sent, done := e.Due.Sub(t.origin), e.Sent.Sub(t.origin), e.Done.Sub(t.origin)
	t.first, t.last, t.lastDue = min(t.first, due, sent), max(t.last, due, sent, done), max(t.lastDue, due)
	// Charts have a point for every bin from the origin on, whether or not it holds a message.
	for (t.last-min(t.first, 0))/t.binSize >= maxBins {
		t.widen()
	}
	b := t.bin(due)
	b.due++
	t.settled++
	t.fates[e.Fate]++
	if e.Attempts == 0 {
		if e.Fate == dispatcher.Dropped.String() {
			b.dropped++
		}
		return
	}

	t.sent, t.lastSent = t.sent+1, max(t.lastSent, sent)
	t.bin(sent).sent++
	t.lateness.add(sent - due)
	if e.Fate == dispatcher.Abandoned.String() {
		return
	}
	if b.latency.Histogram == nil {
		b.latency = newHistogram(2)
	}
	b.latency.add(done - due)
	t.latency.add(done - due)
	t.service.add(done - sent)
	if e.Status != 0 && e.Error == "" { // or a failed gRPC call would also count as a 200
		t.statuses[e.Status]++
	}
	if e.Status/100 == 2 && e.Error == "" {
		t.ok++
		b.ok++
	} else {
		b.errors++
		t.addError(e)
	}
}

func (t *tally) bin(at time.Duration) *bin {
	i := int64(math.Floor(float64(at) / float64(t.binSize)))
	if t.bins[i] == nil {
		t.bins[i] = &bin{}
	}
	return t.bins[i]
}

func (t *tally) widen() {
	wider := map[int64]*bin{}
	for i, b := range t.bins {
		if other := wider[i>>1]; other != nil {
			b.due, b.dropped, b.sent = b.due+other.due, b.dropped+other.dropped, b.sent+other.sent
			b.ok, b.errors = b.ok+other.ok, b.errors+other.errors
			if b.latency.Histogram == nil {
				b.latency = other.latency
			} else if other.latency.Histogram != nil {
				b.latency.Merge(other.latency.Histogram)
			}
		}
		wider[i>>1] = b
	}
	t.bins, t.binSize = wider, 2*t.binSize
}

func (t *tally) addError(e *journal.Entry) {
	t.errors++
	name := kindOf(e)
	if t.kinds[name] == nil && len(t.kinds) >= maxKinds {
		name = "other"
	}
	if t.kinds[name] == nil {
		t.kinds[name] = &ErrorKind{Kind: name, Example: strings.Clone(e.Error)}
	}
	t.kinds[name].Count++
}

// kinds tells errors apart by their words, since a journal has nothing else.
var kinds = [][2]string{
	{"in time", "time-out"}, {"timeout", "time-out"}, {"refused", "connection refused"},
	{"reset", "connection reset"}, {"broken pipe", "connection reset"}, {"forcibly closed", "connection reset"},
	{"closed the connection", "connection closed"}, {"EOF", "connection closed"},
	{"lookup ", "name not found"}, {"tls: ", "TLS"}, {"x509: ", "TLS"},
	{"open files", "sender out of files"}, {"cannot assign", "sender out of ports"}, {"template: ", "template"},
}

func kindOf(e *journal.Entry) string {
	if e.Error == "" {
		return "HTTP " + strconv.Itoa(e.Status)
	} else if code, ok := strings.CutPrefix(e.Error, "gRPC status "); ok {
		return "gRPC " + code
	}
	for _, kind := range kinds {
		if strings.Contains(e.Error, kind[0]) {
			return kind[1]
		}
	}
	return "other"
}

func (t *tally) summary() *Summary {
	for (max(t.lastDue, t.lastSent)-t.first)/t.binSize > binsFor(t.settled) {
		t.widen()
	}
	s := &Summary{
		Planned: t.settled, Sent: t.sent, OK: t.ok, Errors: t.errors, Dropped: t.fates[dispatcher.Dropped.String()],
		Percentiles: t.latency.percentiles(), Service: t.service.percentiles(), Lateness: new(t.lateness.percentiles()),
		Fates: t.fates, Statuses: t.statuses, ErrorKinds: []ErrorKind{}, Failures: []string{}, tally: t,
	}
	if t.sent > 0 {
		s.Seconds, s.ErrorRate = (t.last - min(t.first, 0)).Seconds(), float64(t.errors)/float64(t.sent)
		s.Rate, s.PlannedRate = t.perSecond(t.lastSent), t.perSecond(t.lastDue)
	}
	for kind := range maps.Values(t.kinds) {
		s.ErrorKinds = append(s.ErrorKinds, *kind)
	}
	slices.SortFunc(s.ErrorKinds, func(a, b ErrorKind) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Kind, b.Kind)) })
	return s
}

// peak returns the highest rate of sending in any bin.
func (t *tally) peak() (perSecond float64) {
	for _, b := range t.bins {
		perSecond = max(perSecond, float64(b.sent)/t.binSize.Seconds())
	}
	return perSecond
}

// perSecond returns the rate of sending, had the last message left at the given time; zero if that is with the first.
func (t *tally) perSecond(last time.Duration) float64 {
	if last <= t.first {
		return 0
	}
	return float64(t.sent-1) / (last - t.first).Seconds()
}

// A histogram counts durations, to the microsecond.
type histogram struct{ *hdrhistogram.Histogram }

const longest = 30 * 24 * time.Hour

func newHistogram(digits int) histogram {
	return histogram{hdrhistogram.New(1, longest.Microseconds(), digits)}
}

func (h histogram) add(d time.Duration) {
	_ = h.RecordValue(min(max(d, 0), longest).Microseconds()) // fails only out of range
}

func (h histogram) at(percent float64) time.Duration {
	return time.Duration(h.ValueAtQuantile(percent)) * time.Microsecond
}

func (h histogram) percentiles() Percentiles {
	at := func(percent float64) float64 { return milliseconds(h.at(percent)) }
	return Percentiles{Mean: math.Round(h.Mean()) / 1000, P50: at(50), P90: at(90), P95: at(95), P99: at(99), P999: at(99.9), Max: at(100)}
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
