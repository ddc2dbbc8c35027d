package engine

import (
	"math"
	"time"
)

// A Processor simulates processor sharing exactly. Its jobs are grouped into lanes: a VM has one lane,
// and a fog node has one for each module. The cores are split equally among the lanes that have work,
// and a lane's part equally among its jobs. No job runs faster than one core, and what a lane cannot use
// goes to the other lanes.
type Processor struct {
	Node *Node

	engine *Engine
	// kind and id are those of the events that the processor schedules.
	kind        Kind
	id          int32
	cores, mips float64
	lanes       []lane
	// busy is the MIPS in use.
	busy float64
	// since is when the lanes were last brought up to date.
	since time.Duration
	// alarm is the time of the one scheduled event that counts. Events cannot be cancelled, so Wake ignores the others.
	alarm time.Duration
}

// A lane is a set of jobs that all advance at the same rate, so one counter stands for the progress of them all.
type lane struct {
	// jobs is a binary heap, ordered by finish.
	jobs []job
	// width is the number of cores that the jobs ask for.
	width float64
	// done is the MI that each job has been given since the lane was last empty.
	done float64
	// rate is the MIPS of each job.
	rate float64
}

type job struct {
	// finish is the value of lane.done at which the job ends.
	finish float64
	id     int32
	// width is the number of cores that the job asks for.
	width int32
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
	l.push(job{finish: l.done + length, id: id, width: int32(width)})
	p.reschedule()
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
		// The clock rounds to nanoseconds, so a job counts as done if it would end within the next one.
		reach := l.done + l.rate*1e-9
		for len(l.jobs) > 0 && l.jobs[0].finish <= reach {
			finished = append(finished, l.pop())
		}
	}
	p.reschedule()
	return finished
}

// Running returns the number of jobs in a lane.
func (p *Processor) Running(laneIndex int) int { return len(p.lanes[laneIndex].jobs) }

// Estimate returns the MIPS at which a job of the given width would start on a processor of one
// lane, and how many more MIPS the processor would then use.
func (p *Processor) Estimate(width int) (rate, more float64) {
	asked := p.lanes[0].width + float64(width)
	used := p.mips * min(p.cores, asked)
	return used / asked, used - p.busy
}

// advance brings the lanes' progress up to now.
func (p *Processor) advance() {
	elapsed := Seconds(p.engine.Now - p.since)
	p.since = p.engine.Now
	for i := range p.lanes {
		p.lanes[i].done += p.lanes[i].rate * elapsed
	}
}

// reschedule sets the lanes' rates, updates the node's load, and makes sure that an alarm comes by the time that the next job ends.
func (p *Processor) reschedule() {
	level := p.level()
	busy := 0.0
	next := math.MaxFloat64 // seconds until the first job ends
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
		p.Node.addLoad(p.since, busy-p.busy)
		p.busy = busy
	}
	// An alarm that comes too early costs one event, as a new one would, so it is left to stand.
	if at := p.since + max(FromSeconds(next), 0); at < p.alarm {
		p.alarm = at
		p.engine.At(at, p.kind, p.id)
	}
}

// level returns the most cores that any lane gets under max-min fairness.
func (p *Processor) level() float64 {
	if len(p.lanes) == 1 {
		return p.cores
	}
	// Lanes that ask for no more than the level get all that they ask. The other lanes split the rest
	// equally, which raises the level, until it rises no further.
	level := 0.0
	for {
		left := p.cores
		unsatisfied := 0.0
		for i := range p.lanes {
			if width := p.lanes[i].width; width <= level {
				left -= width
			} else {
				unsatisfied++
			}
		}
		if unsatisfied == 0 || left/unsatisfied <= level {
			return level
		}
		level = left / unsatisfied
	}
}

// push adds a job to the heap. container/heap would cost an allocation and interface calls for each job.
func (l *lane) push(j job) {
	l.width += float64(j.width)
	l.jobs = append(l.jobs, j)
	i := len(l.jobs) - 1
	for i > 0 {
		parent := (i - 1) / 2
		if j.finish >= l.jobs[parent].finish {
			break
		}
		l.jobs[i] = l.jobs[parent]
		i = parent
	}
	l.jobs[i] = j
}

// pop removes the job that ends first, and returns its id.
func (l *lane) pop() int32 {
	n := len(l.jobs) - 1
	first, last := l.jobs[0], l.jobs[n]
	i := 0 // the hole that sinks until the last job fits in it
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && l.jobs[child+1].finish < l.jobs[child].finish {
			child++
		}
		if last.finish <= l.jobs[child].finish {
			break
		}
		l.jobs[i] = l.jobs[child]
		i = child
	}
	l.jobs[i] = last
	l.jobs = l.jobs[:n]
	l.width -= float64(first.width)
	return first.id
}
