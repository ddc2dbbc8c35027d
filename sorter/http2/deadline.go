package http2

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/relay"
)

var timeoutUnits = map[byte]time.Duration{
	'H': time.Hour, 'M': time.Minute, 'S': time.Second, 'm': time.Millisecond, 'u': time.Microsecond, 'n': time.Nanosecond,
}

// parseTimeout reads the value of a Grpc-Timeout field, such as 250m. It refuses a time that eight digits cannot give in seconds.
func parseTimeout(value []byte) (timeout time.Duration, ok bool) {
	const maxSeconds = 99_999_999
	if len(value) == 0 {
		return 0, false
	}
	n, err := strconv.ParseUint(string(value[:len(value)-1]), 10, 32)
	unit, known := timeoutUnits[value[len(value)-1]]
	if err != nil || !known || float64(n)*unit.Seconds() > maxSeconds {
		return 0, false
	}
	return time.Duration(n) * unit, true
}

// keepDeadline shortens a call's time-out by the time that the call has waited, so that its deadline stays where the device
// set it. The deadline is zero if the call has none. The given lines stay as they are, because the relay still reads them.
func keepDeadline(lines wire.Lines, arrived, now time.Time) (_ wire.Lines, deadline time.Time) {
	timeout, ok := parseTimeout(lines.Get(relay.TimeoutHeader))
	if !ok {
		return lines, time.Time{}
	}
	deadline = arrived.Add(timeout)
	if now.Sub(arrived) < time.Millisecond {
		return lines, deadline
	}

	left := fmt.Sprintf("%dm", max(deadline.Sub(now).Milliseconds(), 0)+1)
	if len(left) > len("99999999m") {
		left = fmt.Sprintf("%.0fS", deadline.Sub(now).Seconds())
	}
	return slices.Clone(lines).Without(relay.TimeoutHeader).Add(relay.TimeoutHeader, left), deadline
}
