package strategy

import (
	"cmp"
	"errors"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
)

// Availability says when each device is online. A device that it does not list always is.
// A file may give the path alone.
type Availability struct {
	File             // with a row for each window: device, from, until
	Offline Offline  `json:"offline,omitempty"`
	Repeat  Duration `json:"repeat,omitzero"` // for windows in seconds; times of day repeat daily
}

// Offline says what becomes of a message whose device is offline when it is due.
type Offline string

// The choices for Availability.Offline. The default is OfflineWait.
const (
	OfflineWait Offline = "wait" // until the device is next online; it is dropped if that is never
	OfflineDrop Offline = "drop"
)

var (
	deviceColumn = sheet.Column{"device", "device_id", "client", "client_id", "id"}
	fromColumn   = sheet.Column{"from", "start", "online"}
	untilColumn  = sheet.Column{"until", "to", "end", "offline"}
)

// availability is a compiled Availability.
type availability struct {
	devices []string       // in the file's order
	numbers map[string]int // their places in that
	online  [][]span       // of each
	form    timeForm
	zone    *time.Location
	period  time.Duration // zero if the windows do not repeat
	drop    bool
}

// A span includes from, and not until. A device's spans are ascending and apart.
type span struct{ from, until time.Duration }

func (a *Availability) compile(zone *time.Location) (*availability, error) {
	if a == nil {
		return nil, nil
	}
	offline, err := choose("offline", a.Offline, OfflineWait, OfflineDrop)
	if err != nil {
		return nil, err
	}
	if a.Repeat < 0 || time.Duration(a.Repeat) > maxOffset {
		return nil, strict.Errorf("repeat", "must be positive, and at most ten years")
	}
	key := availabilityKey{a.key(zone), a.Repeat, offline == 1}
	return availabilities.get(key, func() (availability, error) { return a.read(zone, key.drop) })
}

type availabilityKey struct {
	fileKey
	repeat Duration
	drop   bool
}

var availabilities memo[availabilityKey, availability]

func (a *Availability) read(zone *time.Location, drop bool) (out availability, _ error) {
	r, err := a.open(deviceColumn, fromColumn, untilColumn)
	if err != nil {
		return out, err
	}
	out = availability{numbers: map[string]int{}, zone: zone, period: time.Duration(a.Repeat), drop: drop}
	rows := &timeline{Reader: r, zone: zone}
	device, from, until := r.Index(deviceColumn), r.Index(fromColumn), r.Index(untilColumn)
	if err := a.eachRow(r, func() error { return out.add(rows, device, from, until) }); err != nil {
		return out, err
	}
	switch out.form = rows.form; {
	case out.form != asSeconds && a.Repeat != 0:
		return out, strict.Errorf("repeat", "only windows in seconds take one; times of day repeat daily")
	case out.form == asClock && zone == nil:
		return out, a.fault(errors.New("times of day could be anywhere: give the strategy a time_zone, such as Europe/Berlin"))
	}
	for i, spans := range out.online {
		out.online[i] = merge(spans)
	}
	return out, nil
}

// add takes the window of the present row.
func (a *availability) add(r *timeline, device, from, until int) (err error) {
	name, w := strings.TrimSpace(sheet.Plain(r.Text(device))), span{}
	if name == "" {
		return r.Errorf(device, "the cell is empty, and should name a device")
	}
	if w.from, err = r.at(from); err == nil {
		w.until, err = r.at(until)
	}
	if err != nil {
		return err
	}
	spans := []span{w}
	switch {
	case r.form == asClock && w.until < w.from: // overnight
		spans = []span{{w.from, day}, {0, w.until}}
	case w.until <= w.from:
		return r.Errorf(until, "a window must end after it begins, at %.40s", r.Text(from))
	case r.form == asSeconds && a.period > 0 && (w.from < 0 || w.until > a.period):
		return r.Errorf(until, "the window does not lie within the %v after which all repeat", a.period)
	}
	number, listed := a.numbers[name]
	if !listed {
		number, name = len(a.devices), strings.Clone(name)
		a.numbers[name], a.devices, a.online = number, append(a.devices, name), append(a.online, nil)
	}
	a.online[number] = append(a.online[number], spans...)
	return nil
}

func merge(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	merged := spans[:0]
	for _, s := range spans {
		if last := len(merged) - 1; last >= 0 && s.from <= merged[last].until {
			merged[last].until = max(merged[last].until, s.until)
		} else if s.until > s.from {
			merged = append(merged, s)
		}
	}
	return merged
}

// Devices returns the devices that the strategy's availability lists, in its order. The caller must not change them.
func (s *Strategy) Devices() []string {
	if s.availability == nil {
		return nil
	}
	return s.availability.devices
}

// admit returns when a device can send a message that is ready at a given time, and whether it is lost instead.
func (a *availability) admit(device []byte, ready, origin time.Time) (leaves time.Time, dropped bool) {
	if a == nil {
		return ready, false
	}
	number, listed := a.numbers[string(device)]
	if !listed {
		return ready, false
	}
	spans := a.online[number]
	now, period := a.place(ready, origin)
	i := sort.Search(len(spans), func(i int) bool { return spans[i].until > now })
	var opens time.Duration
	switch {
	case i < len(spans) && spans[i].from <= now:
		return ready, false
	case a.drop || len(spans) == 0 || i == len(spans) && period == 0:
		return ready, true
	case i == len(spans):
		opens = period + spans[0].from
	default:
		opens = spans[i].from
	}
	if a.form != asClock {
		return ready.Add(opens - now), false
	}
	// By the clock on the wall, which daylight saving may move meanwhile.
	year, month, date := ready.In(a.zone).Date()
	return ready.Add(max(time.Date(year, month, date, 0, 0, 0, int(opens), a.zone).Sub(ready), 0)), false
}

// place returns an instant in the terms of the spans, and how often those repeat.
func (a *availability) place(at, origin time.Time) (since, period time.Duration) {
	switch a.form {
	case asTimestamp:
		return time.Duration(at.UnixNano()), 0
	case asClock:
		_, offset := at.In(a.zone).Zone()
		since, period = time.Duration(at.UnixNano())+time.Duration(offset)*time.Second, day
	default:
		since, period = at.Sub(origin), a.period
	}
	if period > 0 {
		since = (since%period + period) % period
	}
	return since, period
}
