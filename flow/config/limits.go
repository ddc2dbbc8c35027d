package config

import (
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/strategy"
)

// Limits bound what the proxy accepts. Zero values mean the defaults.
type Limits struct {
	Body       Size `json:"body,omitempty"`
	Headers    Size `json:"headers,omitempty"`
	Expression Size `json:"expression,omitempty"`
	Flows      int  `json:"flows,omitempty"`
	// StreamBuffer is how much may wait in one connection or stream whose messages are shaped, and Buffers how much in all.
	StreamBuffer Size `json:"stream_buffer,omitempty"`
	Buffers      Size `json:"buffers,omitempty"`

	// ReadTimeout is how long a device may take over a request's head, and over each part of its body.
	ReadTimeout strategy.Duration `json:"read_timeout,omitzero"`
	// IdleTimeout is how long a device's connection may stay open between requests.
	IdleTimeout strategy.Duration `json:"idle_timeout,omitzero"`
	// StopTimeout is how long requests under way may go on once the proxy is told to stop.
	StopTimeout strategy.Duration `json:"stop_timeout,omitzero"`

	// Quotas apply to the flows that do not set their own.
	Quotas
}

// Quotas are the limits of one flow.
type Quotas struct {
	ShelvedBytes Size `json:"shelved_bytes,omitempty"`
	// Held is how many requests may be held at once.
	Held int `json:"held,omitempty"`
	// Connections is how many messages may be in flight at once.
	Connections int `json:"connections,omitempty"`
	// Repeats is how many deliveries a crash may repeat. The default is eight times Connections.
	Repeats         int               `json:"repeats,omitempty"`
	UpstreamTimeout strategy.Duration `json:"upstream_timeout,omitzero"`
}

// A Size is a number of bytes. As text it may have a unit, as in 64KB or 1GiB.
type Size = units.Size

// maxHeaders bounds Limits.Headers, because a connection with a large head buffers that much.
const maxHeaders Size = 16 << 20

// Descriptors divides the files and sockets that the process may have open.
type Descriptors struct {
	// Budget is for devices and upstreams. The store and the control API have the rest.
	Budget int
	// Reserve is the part of Budget that busy flows must leave to other traffic.
	Reserve int
	// Upstream is how many connections one flow may make, and Held how many requests it may hold.
	Upstream, Held int
}

func divideDescriptors(total int) Descriptors {
	eighth := min(max(total/8, 1), 4096)
	d := Descriptors{Budget: total - min(total/4, 512), Reserve: eighth, Upstream: eighth}
	d.Held = d.Budget - d.Reserve - d.Upstream - total/32
	return d
}

func (l Limits) withDefaults(descriptors Descriptors) (Limits, error) {
	err := strict.FirstError(
		setDefault("body", &l.Body, 1<<30),
		setDefault("headers", &l.Headers, 32<<10),
		setDefault("expression", &l.Expression, strategy.DefaultMaxFormula),
		setDefault("flows", &l.Flows, 10_000),
		setDefault("stream_buffer", &l.StreamBuffer, 64<<20),
		setDefault("buffers", &l.Buffers, 4<<30),
		setDefault("read_timeout", &l.ReadTimeout, strategy.Duration(30*time.Second)),
		setDefault("idle_timeout", &l.IdleTimeout, strategy.Duration(5*time.Minute)),
		setDefault("stop_timeout", &l.StopTimeout, strategy.Duration(5*time.Second)),
		l.fill(Quotas{
			ShelvedBytes:    16 << 30,
			Held:            descriptors.Held,
			Connections:     descriptors.Upstream,
			UpstreamTimeout: strategy.Duration(time.Minute),
		}),
	)
	if err == nil && l.Headers > maxHeaders {
		err = strict.Errorf("headers", "can be at most %v", maxHeaders)
	}
	return l, err
}

// fill gives the quotas that are not set their defaults.
func (q *Quotas) fill(defaults Quotas) error {
	return strict.FirstError(
		setDefault("shelved_bytes", &q.ShelvedBytes, defaults.ShelvedBytes),
		setDefault("held", &q.Held, defaults.Held),
		setDefault("connections", &q.Connections, defaults.Connections),
		setDefault("repeats", &q.Repeats, defaults.Repeats),
		setDefault("upstream_timeout", &q.UpstreamTimeout, defaults.UpstreamTimeout),
	)
}

// setDefault replaces a limit of zero by its default, and refuses a negative limit.
func setDefault[T ~int | ~int64](key string, limit *T, fallback T) error {
	if *limit < 0 {
		return strict.Errorf(key, "must be positive, not %v", *limit)
	}
	if *limit == 0 {
		*limit = fallback
	}
	return nil
}
