package flow

import (
	"cmp"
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

	ReadTimeout strategy.Duration `json:"read_timeout,omitzero"` // for a head, and for each part of a body
	IdleTimeout strategy.Duration `json:"idle_timeout,omitzero"` // between a device's requests
	StopTimeout strategy.Duration `json:"stop_timeout,omitzero"` // for requests under way when stopping

	Quotas // for flows that do not set their own
}

// Quotas are the limits of one flow.
type Quotas struct {
	ShelvedBytes    Size              `json:"shelved_bytes,omitempty"`
	Held            int               `json:"held,omitempty"`        // requests at once
	Connections     int               `json:"connections,omitempty"` // messages in flight at once
	Repeats         int               `json:"repeats,omitempty"`     // that a crash can cause; default: eight times Connections
	UpstreamTimeout strategy.Duration `json:"upstream_timeout,omitzero"`
}

// A fileShare divides the files that the process may have open.
type fileShare struct {
	budget    int // all but the shelf's and the control API's
	reserve   int // of the budget, what busy flows must leave
	upstreams int // of the rest, the connections that one flow may make
	held      int // and the requests that it may hold
}

func shareFiles(total int) fileShare {
	eighth := min(max(total/8, 1), 4096)
	s := fileShare{budget: total - min(total/4, 512), reserve: eighth, upstreams: eighth}
	s.held = s.budget - s.reserve - s.upstreams - total/32
	return s
}

func (l Limits) withDefaults(files fileShare) (Limits, error) {
	err := cmp.Or(
		orDefault("body", &l.Body, 1<<30),
		orDefault("headers", &l.Headers, 32<<10),
		orDefault("expression", &l.Expression, strategy.DefaultMaxFormula),
		orDefault("flows", &l.Flows, 10_000),
		orDefault("read_timeout", &l.ReadTimeout, strategy.Duration(30*time.Second)),
		orDefault("idle_timeout", &l.IdleTimeout, strategy.Duration(5*time.Minute)),
		orDefault("stop_timeout", &l.StopTimeout, strategy.Duration(5*time.Second)),
		l.fill(Quotas{
			ShelvedBytes:    16 << 30,
			Held:            files.held,
			Connections:     files.upstreams,
			UpstreamTimeout: strategy.Duration(time.Minute),
		}),
	)
	if err == nil && l.Headers > maxHeaders {
		err = strict.Errorf("headers", "can be at most %v", maxHeaders)
	}
	return l, err
}

// maxHeaders is bounded because a connection with a large head buffers this much.
const maxHeaders Size = 16 << 20

func (l *Quotas) fill(defaults Quotas) error {
	return cmp.Or(
		orDefault("shelved_bytes", &l.ShelvedBytes, defaults.ShelvedBytes),
		orDefault("held", &l.Held, defaults.Held),
		orDefault("connections", &l.Connections, defaults.Connections),
		orDefault("repeats", &l.Repeats, defaults.Repeats),
		orDefault("upstream_timeout", &l.UpstreamTimeout, defaults.UpstreamTimeout),
	)
}

func orDefault[T ~int | ~int64](key string, value *T, fallback T) error {
	if *value < 0 {
		return strict.Errorf(key, "must be positive, not %v", *value)
	}
	*value = cmp.Or(*value, fallback)
	return nil
}

// A Size is a number of bytes. As text it may have a unit, as in 64KB or 1GiB.
type Size = units.Size
