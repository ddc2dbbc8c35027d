package strategy

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
)

// Availability says when each device is online. A device that it does not list is always online.
// A file may give the path alone.
type Availability struct {
	File             // with a row for each window: device, from, until
	Offline Offline  `json:"offline,omitempty"`
	Repeat  Duration `json:"repeat,omitzero"` // for windows in seconds; times of day repeat daily
	// BareIDs lets the table name a device such as ads/17 by what follows its slash, escaped as in a URL's query or not.
	// Tasks set it.
	BareIDs bool `json:"bare_ids,omitempty"`
	// Origin is when windows in seconds begin, in place of the first message. Tasks set it to their start.
	Origin time.Time `json:"origin,omitzero"`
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
	// devices has the names in the file's order, and numbers has each name's index in it.
	devices []string
	numbers map[string]int
	// windows has each device's windows, by that index.
	windows [][]span
	form    sheet.TimeForm
	zone    *time.Location
	period  time.Duration // zero if the windows do not repeat
	drop    bool
	bareIDs bool
}

const day = 24 * time.Hour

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
	key := availabilityKey{fileKey: a.key(zone), repeat: a.Repeat, drop: offline == OfflineDrop, bareIDs: a.BareIDs}
	table, err := availabilities.get(key, func() (availability, error) { return a.read(zone, key) })
	if err != nil && a.Stored {
		key.stored = true
		return availabilities.get(key, func() (availability, error) { return a.read(zone, key) })
	}
	return table, err
}

// An availabilityKey is all that decides what an Availability compiles to.
type availabilityKey struct {
	fileKey
	repeat                Duration
	drop, bareIDs, stored bool
}

var availabilities memo[availabilityKey, availability]

func (a *Availability) read(zone *time.Location, key availabilityKey) (out availability, _ error) {
	r, err := a.open(deviceColumn, fromColumn, untilColumn)
	if err != nil {
		return out, err
	}
	out = availability{numbers: map[string]int{}, zone: zone, period: time.Duration(a.Repeat), drop: key.drop}
	rows := &windowRows{Reader: r}
	rows.times.Timestamps.Zone = zone
	rows.times.Numbers.Wary = r.MayGroupByPoints()
	device := r.Index(deviceColumn)
	from, until := r.Index(fromColumn), r.Index(untilColumn)
	if err := a.eachRow(r, func() error { return out.add(rows, device, from, until) }); err != nil {
		return out, err
	}
	if err := rows.times.Numbers.Check(); err != nil && !key.stored {
		return out, a.fault(err)
	}
	out.form = rows.times.Form
	out.bareIDs = a.BareIDs
	switch {
	case out.form != sheet.AsSeconds && a.Repeat != 0:
		return out, strict.Errorf("repeat", "only windows in seconds take one; times of day repeat daily")
	case out.form == sheet.AsClock && zone == nil:
		return out, a.fault(errors.New("times of day could be anywhere: give the strategy a time_zone, such as Europe/Berlin"))
	}
	for i, spans := range out.windows {
		out.windows[i] = merge(spans)
	}
	return out, nil
}

// windowRows reads the rows of a table of availability.
type windowRows struct {
	*sheet.Reader
	times sheet.Times
}

// at returns the time in a column of the present row.
func (r *windowRows) at(column int) (time.Duration, error) {
	since, err := r.times.Parse(r.Text(column))
	if errors.Is(err, sheet.ErrTimeUnit) {
		err = fmt.Errorf("%w; write dates as in 2027-03-14 09:30:00, and seconds as in 90s", err)
	}
	if err != nil {
		return 0, r.Errorf(column, "%w", err)
	}
	return since, nil
}

// add takes the window of the present row.
func (a *availability) add(r *windowRows, device, from, until int) (err error) {
	name := strings.TrimSpace(sheet.Plain(r.Text(device)))
	if name == "" {
		return r.Errorf(device, "the cell is empty, and should name a device")
	}
	var w span
	if w.from, err = r.at(from); err != nil {
		return err
	}
	if w.until, err = r.at(until); err != nil {
		return err
	}
	spans := []span{w}
	switch {
	case r.times.Form == sheet.AsClock && w.until < w.from: // overnight
		spans = []span{{w.from, day}, {0, w.until}}
	case w.until <= w.from:
		return r.Errorf(until, "a window must end after it begins, at %.40s", r.Text(from))
	case r.times.Form == sheet.AsSeconds && a.period > 0 && (w.from < 0 || w.until > a.period):
		return r.Errorf(until, "the window does not lie within the %v after which all repeat", a.period)
	}
	number, listed := a.numbers[name]
	if !listed {
		name = strings.Clone(name) // or it would keep the whole row in memory
		number = len(a.devices)
		a.numbers[name] = number
		a.devices = append(a.devices, name)
		a.windows = append(a.windows, nil)
	}
	a.windows[number] = append(a.windows[number], spans...)
	return nil
}

// merge sorts spans in place, joins those that touch or overlap, and leaves out empty ones.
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

// find returns the index of a device's windows. Its full name comes before its bare id.
func (a *availability) find(device []byte) (number int, listed bool) {
	number, listed = a.numbers[string(device)]
	if listed || !a.bareIDs {
		return number, listed
	}
	prefix, id, _ := strings.Cut(string(device), "/")
	plain, _ := url.QueryUnescape(id) // A malformed one is empty, which no device is.
	for _, name := range []string{prefix + "/" + plain, id, plain} {
		if number, listed := a.numbers[name]; listed {
			return number, true
		}
	}
	return 0, false
}
