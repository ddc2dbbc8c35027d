package strategy

import (
	"cmp"
	"sort"
	"time"

	"github.com/simdc/deviceflow/internal/sheet"
)

// Online reports whether a device is online at a time, and returns when that may next change, or the zero time for never.
// The device's profile may be nil. Windows in seconds count from the strategy's start, or else from [Availability.Origin].
func (s *Strategy) Online(device []byte, p *Profile, at time.Time) (online bool, changes time.Time) {
	return s.availability.online(s.availability.nameOf(device, p), at, s.windowOrigin(time.Time{}))
}

// windowOrigin returns when windows in seconds begin, given when the first message came.
func (s *Strategy) windowOrigin(first time.Time) time.Time {
	if s.availability == nil {
		return first
	}
	return cmp.Or(s.origin, s.spec.Availability.Origin, first)
}

// admit returns when a device can send a message that is ready at a given time, and whether it is lost instead.
func (a *availability) admit(device []byte, ready, origin time.Time) (leaves time.Time, dropped bool) {
	online, opens := a.online(device, ready, origin)
	switch {
	case online:
		return ready, false
	case a.drop || opens.IsZero():
		return ready, true
	default:
		return opens, false
	}
}

// online is [Strategy.Online] for the name under which the table may list the device.
func (a *availability) online(device []byte, at, origin time.Time) (online bool, changes time.Time) {
	if a == nil {
		return true, time.Time{}
	}
	number, listed := a.find(device)
	if !listed {
		return true, time.Time{}
	}
	spans := a.windows[number]
	now, period := a.spanTime(at, origin)
	i := sort.Search(len(spans), func(i int) bool { return spans[i].until > now })
	switch {
	case len(spans) == 0 || i == len(spans) && period == 0:
		return false, time.Time{}
	case i == len(spans):
		return false, a.instant(at, now, period+spans[0].from)
	case spans[i].from <= now:
		return true, a.instant(at, now, spans[i].until)
	default:
		return false, a.instant(at, now, spans[i].from)
	}
}

// instant converts a later time on the scale of the spans to an instant, given that the instant at is now on that scale.
func (a *availability) instant(at time.Time, now, later time.Duration) time.Time {
	if a.form != sheet.AsClock {
		return at.Add(later - now)
	}
	// Times of day go by the wall clock, which daylight saving may move in between.
	year, month, date := at.In(a.zone).Date()
	onWallClock := time.Date(year, month, date, 0, 0, 0, int(later), a.zone)
	return at.Add(max(onWallClock.Sub(at), 0))
}

// spanTime converts an instant to the scale of the spans. It also returns their period, or zero if they do not repeat.
func (a *availability) spanTime(at, origin time.Time) (since, period time.Duration) {
	switch a.form {
	case sheet.AsTimestamp:
		return time.Duration(at.UnixNano()), 0
	case sheet.AsClock:
		_, offset := at.In(a.zone).Zone()
		since = time.Duration(at.UnixNano()) + time.Duration(offset)*time.Second
		period = day
	default:
		since, period = at.Sub(origin), a.period
	}
	if period > 0 {
		since = (since%period + period) % period
	}
	return since, period
}
