package runner

import "sync"

// progressEvery is how many devices are played between two calls of [Options.Progress], once so many have been.
const progressEvery = 64

// Progress says how far a stage of a round has come.
type Progress struct {
	Round       int
	Stage       string
	Done, Total int
}

// The stages of a round.
const (
	Selecting = "no device is idle and online"
	Playing   = "devices report"
	Releasing = "the proxy releases"
)

// GradeProgress counts a grade's devices in a round.
type GradeProgress struct {
	Grade   string `json:"grade"`
	Devices int    `json:"devices"`
	// Done includes the devices that failed.
	Done   int `json:"done"`
	Failed int `json:"failed"`
}

// A progressCounter follows the present round, for [Options.Progress] and [Runner.Snapshot]. It is safe for concurrent use.
type progressCounter struct {
	// notify may be nil.
	notify func(Progress)

	mu          sync.Mutex
	round       int
	stage       string
	grades      []GradeProgress
	done, total int
}

// enterRound starts the counts again if round is a new one. The caller holds mu.
func (p *progressCounter) enterRound(round int) {
	if round <= p.round {
		return
	}
	p.round, p.stage = round, Playing
	p.done, p.total = 0, 0
	for i, grade := range p.grades {
		p.grades[i] = GradeProgress{Grade: grade.Grade}
	}
}

func (p *progressCounter) selected(b batch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.enterRound(b.round)
	p.stage = Playing
	p.total += len(b.turns)
	for _, t := range b.turns {
		p.grades[t.Grade].Devices++
	}
}

// played counts a device, unless its round has ended.
func (p *progressCounter) played(t *turn, failed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if int(t.round) != p.round {
		return
	}
	p.grades[t.Grade].Done++
	if failed {
		p.grades[t.Grade].Failed++
	}
	p.done++
	if isNews := p.done < progressEvery || p.done%progressEvery == 0 || p.done == p.total; isNews && p.notify != nil {
		p.notify(Progress{Round: p.round, Stage: Playing, Done: p.done, Total: p.total})
	}
}

// waiting reports a stage other than Playing.
func (p *progressCounter) waiting(progress Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.enterRound(progress.Round)
	p.stage = progress.Stage
	if p.notify != nil {
		p.notify(progress)
	}
}
