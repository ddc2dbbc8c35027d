package load

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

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

	// The times below count from origin.
	origin time.Time
	// first and last are the earliest and the latest time in any entry.
	first, last       time.Duration
	lastDue, lastSent time.Duration

	// bins are the timeline. Bin i begins at i times binSize.
	bins    map[int64]*bin
	binSize time.Duration
}

// A bin is one stretch of the timeline. The count of sent messages goes by when they left, and all else by when they were due.
type bin struct {
	due, dropped, ok, errors, sent int
	latency                        histogram
}

// binsFor returns how many bins suit a number of messages. With only a message or two in each, they would
// show the rounding and not the traffic.
func binsFor(messages int) time.Duration { return time.Duration(max(messages/20, 20)) }

// newTally returns an empty tally. If span and entries say what to expect, its bins get a round size.
// A plan of a round length then fills its last bin, and its chart does not seem to droop at the end.
func newTally(origin time.Time, span time.Duration, entries int) *tally {
	t := &tally{
		fates: map[string]int{}, statuses: map[int]int{}, kinds: map[string]*ErrorKind{}, bins: map[int64]*bin{},
		latency: newHistogram(3), service: newHistogram(3), lateness: newHistogram(3),
		origin: origin, first: math.MaxInt64, binSize: time.Millisecond,
	}
	// The size grows through 1, 2, 5, 10, 20, 50 and so on.
	wanted := min(binsFor(entries), maxBins/2)
	for step := 0; span/t.binSize > wanted; step++ {
		if step%3 == 1 {
			t.binSize = t.binSize * 5 / 2
		} else {
			t.binSize *= 2
		}
	}
	return t
}

// add counts one entry. Its times must lie from firstYear to lastYear, or the sums would overflow.
func (t *tally) add(e *journal.Entry) {
	due := e.Due.Sub(t.origin)
	sent := e.Sent.Sub(t.origin)
	done := e.Done.Sub(t.origin)
	t.first = min(t.first, due, sent)
	t.last = max(t.last, due, sent, done)
	t.lastDue = max(t.lastDue, due)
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

	t.sent++
	t.lastSent = max(t.lastSent, sent)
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

// bin returns the bin for a time since the origin, which it creates if need be.
func (t *tally) bin(at time.Duration) *bin {
	i := int64(math.Floor(float64(at) / float64(t.binSize)))
	if t.bins[i] == nil {
		t.bins[i] = &bin{}
	}
	return t.bins[i]
}

// widen doubles the size of the bins, by merging neighbours.
func (t *tally) widen() {
	wider := map[int64]*bin{}
	for i, b := range t.bins {
		merged := i >> 1 // unlike i/2, this rounds a negative index down
		if other := wider[merged]; other != nil {
			b.merge(other)
		}
		wider[merged] = b
	}
	t.bins = wider
	t.binSize *= 2
}

func (b *bin) merge(other *bin) {
	b.due += other.due
	b.dropped += other.dropped
	b.sent += other.sent
	b.ok += other.ok
	b.errors += other.errors
	if b.latency.Histogram == nil {
		b.latency = other.latency
	} else if other.latency.Histogram != nil {
		b.latency.Merge(other.latency.Histogram)
	}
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

// errorPhrases tell errors apart by their text, since a journal has nothing else. The first match decides.
var errorPhrases = []struct{ phrase, kind string }{
	{"in time", "time-out"}, {"timeout", "time-out"}, {"refused", "connection refused"},
	{"reset", "connection reset"}, {"broken pipe", "connection reset"}, {"forcibly closed", "connection reset"},
	{"closed the connection", "connection closed"}, {"EOF", "connection closed"},
	{"lookup ", "name not found"}, {"tls: ", "TLS"}, {"x509: ", "TLS"},
	{"open files", "sender out of files"}, {"cannot assign", "sender out of ports"}, {"template: ", "template"},
}

func kindOf(e *journal.Entry) string {
	if e.Error == "" {
		return "HTTP " + strconv.Itoa(e.Status)
	}
	if code, ok := strings.CutPrefix(e.Error, "gRPC status "); ok {
		return "gRPC " + code
	}
	for _, known := range errorPhrases {
		if strings.Contains(e.Error, known.phrase) {
			return known.kind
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
		s.Seconds = (t.last - min(t.first, 0)).Seconds()
		s.ErrorRate = float64(t.errors) / float64(t.sent)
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

// perSecond returns the rate of sending, had the last message left at the given time.
// It returns zero if that time is no later than the first message's.
func (t *tally) perSecond(last time.Duration) float64 {
	if last <= t.first {
		return 0
	}
	return float64(t.sent-1) / (last - t.first).Seconds()
}
