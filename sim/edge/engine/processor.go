package engine

import (
	"math"
	"time"
)

// A Processor shares cores exactly. They are split equally among the lanes that have work, and a
// lane's part equally among its jobs. No job runs faster than one core; what a lane cannot use
// goes to the others. A VM has one lane, and a fog node has one for each module.
type Processor struct {
	Node *Node

	engine      *Engine
	kind        Kind
	id          int32
	cores, mips float64
	lanes       []lane
	busy        float64       // MIPS in use
	since       time.Duration // when the lanes were last brought up to date
	alarm       time.Duration // the one scheduled event that counts; others are stale
}

// All jobs of a lane advance alike, so one counter stands for the progress of them all.
type lane struct {
	jobs  []job   // a binary heap by finish
	width float64 // the cores that the jobs ask for
	done  float64 // MI given to each job since the lane was last empty
	rate  float64 // MIPS of each job
}

type job struct {
	finish    float64 // the value of done at which it ends
	id, width int32
}

// NewProcessor returns a processor that runs on node. It schedules events of the given kind and
// id, for each of which the model must call Wake.
func (e *Engine) NewProcessor(node *Node, size CPU, lanes int, kind Kind, id int32) Processor {
	return Processor{
		Node: node, engine: e, kind: kind, id: id,
		cores: size.cores(), mips: size.MIPS, lanes: make([]lane, lanes), alarm: Never,
	}
}

// Start begins a job that needs length MI on each of width cores.
func (p *Processor) Start(laneIndex int, id int32, length float64, width int) {
	p.advance()
	l := &p.lanes[laneIndex]
	l.push(job{l.done + length, id, int32(width)})
	p.share()
}

// Wake appends the jobs that have just ended to finished.
func (p *Processor) Wake(finished []int32) []int32 {
	if p.alarm != p.engine.Now {
		return finished
	}
	p.alarm = Never
	p.advance()
	for i := range p.lanes {
		l := &p.lanes[i]
		for reach := l.done + l.rate*1e-9; len(l.jobs) > 0 && l.jobs[0].finish <= reach; { // to the clock's last digit
			finished = append(finished, l.pop())
		}
	}
	p.share()
	return finished
}

// Running returns the number of jobs in a lane.
func (p *Processor) Running(laneIndex int) int { return len(p.lanes[laneIndex].jobs) }

// Offer returns the MIPS at which a job of the given width would start on a processor of one
// lane, and how many more MIPS the processor would then use.
func (p *Processor) Offer(width int) (rate, more float64) {
	asked := p.lanes[0].width + float64(width)
	used := p.mips * min(p.cores, asked)
	return used / asked, used - p.busy
}

func (p *Processor) advance() {
	passed := Seconds(p.engine.Now - p.since)
	p.since = p.engine.Now
	for i := range p.lanes {
		p.lanes[i].done += p.lanes[i].rate * passed
	}
}

// share sets the lanes' rates, tells the node, and makes sure of an alarm by the next finish.
func (p *Processor) share() {
	level, busy, next := p.level(), 0.0, math.MaxFloat64
	for i := range p.lanes {
		l := &p.lanes[i]
		if len(l.jobs) == 0 {
			l.done, l.rate = 0, 0
			continue
		}
		l.rate = p.mips
		if l.width > level {
			l.rate *= level / l.width
		}
		busy += l.rate * l.width
		if wait := (l.jobs[0].finish - l.done) / l.rate; wait < next {
			next = wait
		}
	}
	if busy != p.busy {
		p.Node.use(p.since, busy-p.busy)
		p.busy = busy
	}
	// An alarm that comes too early costs one event, as a new one would, so it is left to stand.
	if at := p.since + max(FromSeconds(next), 0); at < p.alarm {
		p.alarm = at
		p.engine.At(at, p.kind, p.id)
	}
}

// level returns the most cores that any lane gets.
func (p *Processor) level() float64 {
	if len(p.lanes) == 1 {
		return p.cores
	}
	for level := 0.0; ; {
		left, hungry := p.cores, 0.0
		for i := range p.lanes {
			if width := p.lanes[i].width; width <= level {
				left -= width
			} else {
				hungry++
			}
		}
		if hungry == 0 || left/hungry <= level {
			return level
		}
		level = left / hungry
	}
}

func (l *lane) push(j job) {
	l.width += float64(j.width)
	l.jobs = append(l.jobs, j)
	i := len(l.jobs) - 1
	for i > 0 && j.finish < l.jobs[(i-1)/2].finish {
		l.jobs[i], i = l.jobs[(i-1)/2], (i-1)/2
	}
	l.jobs[i] = j
}

func (l *lane) pop() int32 {
	n := len(l.jobs) - 1
	first, last, i := l.jobs[0], l.jobs[n], 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && l.jobs[child+1].finish < l.jobs[child].finish {
			child++
		}
		if last.finish <= l.jobs[child].finish {
			break
		}
		l.jobs[i], i = l.jobs[child], child
	}
	l.jobs[i] = last
	l.jobs = l.jobs[:n]
	l.width -= float64(first.width)
	return first.id
}
