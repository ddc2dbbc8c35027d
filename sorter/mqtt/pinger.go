package mqtt

import (
	"sync"
	"sync/atomic"
	"time"
)

// A pinger keeps a broker from timing out a device that is alive. A device sends no ping while it publishes, so the broker
// hears nothing while those publishes are held. A device that falls silent gets no help, and times out as it should.
type pinger struct {
	broker *brokerWriter
	// lastWrite is the time of the last write to the broker, since processStart.
	lastWrite atomic.Int64
	// owed says that the device has shown a sign of life since then.
	owed atomic.Bool
	// unanswered counts the pinger's pings, whose answers must not reach the device.
	unanswered atomic.Int32

	mu sync.Mutex
	// interval is the silence after which a ping is sent. It is zero if no pings are to be sent.
	interval time.Duration
	// always makes the pinger go on with no sign of life.
	always bool
	timer  *time.Timer // nil unless it is running
}

var processStart = time.Now()

// start begins the work for a connection with this keep-alive, which is zero for none.
func (p *pinger) start(keepAlive time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interval = keepAlive / 2
}

func (p *pinger) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interval = 0
	if p.timer != nil {
		p.timer.Stop()
	}
}

// wrote notes a write to the broker.
func (p *pinger) wrote() {
	p.lastWrite.Store(int64(time.Since(processStart)))
	p.owed.Store(false)
}

// heard notes a sign of life that has not been passed on to the broker.
func (p *pinger) heard() {
	if p.owed.Swap(true) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.schedule()
}

// persist keeps the connection alive from now on, for a device that has left.
func (p *pinger) persist() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.always = true
	p.schedule()
}

// schedule sets the timer for when the next ping would be due. The caller holds mu.
func (p *pinger) schedule() {
	if p.interval > 0 && p.timer == nil {
		p.timer = time.AfterFunc(p.untilDue(), p.check)
	}
}

func (p *pinger) untilDue() time.Duration {
	return time.Duration(p.lastWrite.Load()) + p.interval - time.Since(processStart)
}

// check sends a ping if one is due.
func (p *pinger) check() {
	p.mu.Lock()
	due := p.interval > 0 && (p.always || p.owed.Load()) && p.untilDue() <= 0
	p.mu.Unlock()
	if due {
		p.unanswered.Add(1)
		_ = p.broker.write(pingreq) // the broker's reader notices a failure
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = nil
	if p.always || p.owed.Load() {
		p.schedule()
	}
}

// claimAnswer reports whether a PINGRESP is the answer to one of the pinger's pings. Only one goroutine may call it.
func (p *pinger) claimAnswer() bool {
	if p.unanswered.Load() == 0 {
		return false
	}
	p.unanswered.Add(-1)
	return true
}
