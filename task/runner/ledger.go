package runner

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/agenda"
	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/task"
)

// A turn lasts from a device's selection until its update has met its fate, or the server has given up on it.
// For that long the device is busy.
type turn struct {
	fleet.Selection
	selected time.Duration
	// bytes is the size of the update, once it has been sent.
	bytes int64
	// version is that of the model which the device was given.
	round, version int32
	// index is the turn's place in ledger.busy.
	index int32
}

// A batch is turns that are played together. They belong to one round, and have one model.
type batch struct {
	round int
	model *operator.Model
	// devices has the selection of each of the turns.
	devices []fleet.Selection
	turns   []*turn
}

// neverArrived stands for the staleness of an update that did not reach the cloud.
const neverArrived = -1

// A lostTurn is a turn whose update will never come, which the server cannot know yet.
type lostTurn struct {
	*turn
	fate Fate
}

// A closing is the end of a round: its model, the cloud's counts then, and what the ledger counted during the round.
type closing struct {
	model *operator.Model
	cloud aggregator.Counts
	round Round
}

// A ledger selects devices, and follows each turn to its end. Its times are on the task's clock.
// It is safe for concurrent use, and calls nothing that could call it back.
type ledger struct {
	task     *task.Task
	grades   []*fleet.Grade
	profiles *fleet.Profiles
	now      func() time.Duration
	// journal may be nil.
	journal func(JournalEntry)
	// news is signaled when something has happened that the round may have waited for.
	news notify.Signal

	mu       sync.Mutex
	selector *fleet.Selector
	round    int
	// version is that of the newest model that devices have been offered.
	version int32
	// busy has the turns that have not ended, in no order.
	busy []*turn
	// lost has each lost turn until the server gives up on it.
	lost agenda.Agenda[lostTurn]
	// all counts the turns of any round that have not ended, and own those of the present round.
	all, own workload
	// wantsDevices says that the last selection found too few.
	wantsDevices bool

	// tally counts what has happened since the last closing, and failedByGrade the failures in that time.
	tally         Round
	failedByGrade []int
	// closings has the rounds that a new model has ended, and that the runner has yet to take.
	closings []closing
	// roundsLeft counts the task's rounds that have not ended.
	roundsLeft int
	// stopped says that the task is over, so that nothing counts any more.
	stopped bool
	usage   *usageCounter
}

// A workload counts turns that have not ended.
type workload struct {
	busy int
	// unreported counts the devices whose messages are still to reach the shelf.
	unreported int
	// lost counts the lost turns that the server still waits for.
	lost int
}

// openLedger starts the run's ledger, which goes on from the usage of a checkpoint. All devices are idle.
func (r *Runner) openLedger(from Checkpoint) {
	t, grades := r.task, r.data.Grades
	options := fleet.SelectorOptions{Grades: grades, Seed: t.Seed, Order: t.Order, Profiles: r.data.Profiles}
	if t.Strategy.Availability != nil {
		options.Schedule = r.isOnline
	}
	r.ledger = &ledger{
		task:          t,
		grades:        grades,
		profiles:      r.data.Profiles,
		now:           r.elapsed,
		journal:       r.options.Journal,
		news:          notify.New(),
		selector:      fleet.NewSelector(options),
		failedByGrade: make([]int, len(grades)),
		roundsLeft:    t.Rounds - len(from.Rounds),
		usage:         newUsageCounter(grades, t.Devices(), from.Usage),
	}
}

// add counts a change for the turns of a round. The caller holds mu.
func (l *ledger) add(round int, change workload) {
	l.all.add(change)
	if round == l.round {
		l.own.add(change)
	}
}

func (w *workload) add(change workload) {
	w.busy += change.busy
	w.unreported += change.unreported
	w.lost += change.lost
}

func (l *ledger) beginRound(round int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.round = round
	l.own = workload{}
	l.selector.BeginRound(round)
}

// selectDevices begins the turns of as many devices as the task asks for now, or of as many as there are.
// It selects none if the round has ended, since they should get the next model.
func (l *ledger) selectDevices(model *operator.Model) batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := batch{round: l.round, model: model}
	if len(l.closings) > 0 {
		return b
	}
	var modelBytes int64
	if model != nil {
		l.version, modelBytes = int32(model.Version), model.Size()
	}

	now := l.now()
	var selections []fleet.Selection
	switch choice := l.task.Select; {
	case choice.Refills():
		selections = l.selector.Draw(choice.Devices()-len(l.busy), now, modelBytes)
	case choice.Devices() > 0:
		selections = l.selector.Draw(choice.Devices(), now, modelBytes)
	default:
		selections = l.selector.Sample(l.task.Sample, now, modelBytes)
	}
	l.wantsDevices = len(selections) == 0 || l.task.Select.Refills()

	turns := make([]turn, len(selections))
	b.turns = make([]*turn, len(selections))
	for i, device := range selections {
		turns[i] = turn{Selection: device, selected: now, round: int32(l.round), version: l.version, index: int32(len(l.busy) + i)}
		b.turns[i] = &turns[i]
		l.usage.countSelection(device)
	}
	b.devices = selections
	l.busy = append(l.busy, b.turns...)
	l.add(l.round, workload{busy: len(turns), unreported: len(turns)})
	l.tally.Devices += len(turns)
	return b
}

// A standing is what a round needs to know of the ledger at one instant.
type standing struct {
	all, own workload
	// givesUp is when the server next gives up on a lost device, or [agenda.Never].
	givesUp time.Duration
}

// catchUp ends the lost turns whose wait is over, and says how things then stand.
func (l *ledger) catchUp() standing {
	l.mu.Lock()
	defer l.mu.Unlock()
	for now := l.now(); l.lost.Next() <= now; {
		l.giveUp(now)
	}
	return standing{all: l.all, own: l.own, givesUp: l.lost.Next()}
}

// nextChange returns when a device may next come online, or [agenda.Never].
func (l *ledger) nextChange() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.selector.NextChange()
}

func (l *ledger) hasIdleDevices() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.selector.HasIdle()
}

// giveUp ends the first of the lost turns, no later than now. The caller holds mu.
func (l *ledger) giveUp(now time.Duration) {
	at, lost := l.lost.Take()
	l.add(int(lost.round), workload{lost: -1})
	l.end(lost.turn, lost.fate, min(at, now), neverArrived)
}

// failed records that a device has no update, as of a time. It returns an error if its grade tolerates no more of that.
// Of many failures in a round, those with the lowest ranks are described.
func (l *ledger) failed(t *turn, at time.Duration, rank int, cause error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped {
		return nil
	}
	id := t.ID(l.grades)
	l.tally.AddFailure(id, cause, rank)
	l.lose(t, Failed, at)

	grade := l.grades[t.Grade]
	if l.failedByGrade[t.Grade]++; l.failedByGrade[t.Grade] > grade.Tolerate {
		return fmt.Errorf("more devices of grade %s failed than the %d that it tolerates; device %s: %w",
			grade.Name, grade.Tolerate, id, cause)
	}
	return nil
}

// sent records that a device is sending an update of so many bytes.
func (l *ledger) sent(t *turn, bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t.bytes = bytes
}

// reported records that n devices of a round have failed, or have their messages on the shelf.
func (l *ledger) reported(round, n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.add(round, workload{unreported: -n})
	if l.all.unreported == 0 || round == l.round && l.own.unreported == 0 {
		l.news.Wake()
	}
}

// dropped records that the strategy has dropped a turn's message, which would have arrived after a delay from now.
func (l *ledger) dropped(t *turn, delay time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.stopped {
		l.tally.Dropped++
		l.lose(t, Dropped, l.now()+min(delay, fleet.Horizon))
	}
}

// received records that the built-in cloud has taken a turn's message, or found it too stale. It reports whether that still counts.
func (l *ledger) received(t *turn, receipt aggregator.Receipt) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped {
		return false
	}
	fate := Delivered
	if receipt.Verdict == aggregator.Stale {
		fate = Stale
		l.tally.Stale++
	}
	l.arrive(t, fate, receipt.Staleness)
	return true
}

// delivered records that the user's own service has taken a turn's message.
func (l *ledger) delivered(t *turn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.stopped {
		l.arrive(t, Delivered, int(max(l.version-t.version, 0)))
	}
}

// arrive ends a turn whose update has reached the cloud. The caller holds mu.
func (l *ledger) arrive(t *turn, fate Fate, staleness int) {
	l.tally.Delivered++
	if l.tally.Staleness == nil {
		l.tally.Staleness = map[int]int{}
	}
	l.tally.Staleness[staleness]++
	l.end(t, fate, l.now(), staleness)
}

// lose takes a turn whose update was due at a time, and will not come. A server that tracks its devices waits for it
// until then, and at least for as long as its deadline. The caller holds mu.
func (l *ledger) lose(t *turn, fate Fate, due time.Duration) {
	if !l.task.TracksDevices() {
		l.end(t, fate, l.now(), neverArrived)
		return
	}
	l.add(int(t.round), workload{lost: 1})
	l.lost.Add(max(due, l.now(), t.selected+time.Duration(l.task.Cloud.Aggregate.Deadline)), lostTurn{t, fate})
	l.news.Wake()
}

// end ends a turn, and makes its device idle. The caller holds mu.
func (l *ledger) end(t *turn, fate Fate, at time.Duration, staleness int) {
	last := len(l.busy) - 1
	l.busy[last].index = t.index
	l.busy[t.index] = l.busy[last]
	l.busy[last] = nil
	l.busy = l.busy[:last]

	l.selector.Release(t.Selection, int(t.round))
	l.add(int(t.round), workload{busy: -1})
	l.usage.countEnd(t, fate, at)
	if l.journal != nil {
		l.journal(l.entry(t, fate, at, staleness))
	}
	if l.wantsDevices || l.own.busy == 0 {
		l.news.Wake()
	}
}

// made ends a round at the instant of its model, however soon the next follows. The last round's model stops the ledger.
func (l *ledger) made(model *operator.Model, cloud aggregator.Counts) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped {
		return
	}
	l.closings = append(l.closings, closing{model: model, cloud: cloud, round: l.takeTally()})
	if l.roundsLeft--; l.roundsLeft <= 0 {
		l.endAll()
	}
	l.news.Wake()
}

// ended reports whether made has ended the present round.
func (l *ledger) ended() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.closings) > 0
}

// endRound returns the closing of the present round. Unless made has ended the round, it has no model.
func (l *ledger) endRound() closing {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.closings) == 0 {
		l.roundsLeft--
		return closing{round: l.takeTally()}
	}
	first := l.closings[0]
	l.closings = slices.Delete(l.closings, 0, 1)
	return first
}

// takeTally returns the tally, and starts the next. The caller holds mu.
func (l *ledger) takeTally() Round {
	tally := l.tally
	tally.Busy = len(l.busy)
	l.tally = Round{}
	clear(l.failedByGrade)
	return tally
}

// usageNow returns the usage as it would be if the task stopped now.
func (l *ledger) usageNow() Usage {
	l.mu.Lock()
	defer l.mu.Unlock()
	usage, now := l.usage.clone(), l.now()
	for _, t := range l.busy {
		usage.Work.of(Unfinished).add(t, now)
	}
	return usage
}

// stop ends all turns, and returns the failures that no closing has. It may be called again.
func (l *ledger) stop() []fleet.Failure {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endAll()
	return l.tally.Failures
}

// endAll is stop for a caller that holds mu.
func (l *ledger) endAll() {
	l.stopped = true
	now := l.now()
	for l.lost.Len() > 0 {
		l.giveUp(now)
	}
	for _, t := range slices.SortedStableFunc(slices.Values(l.busy), func(a, b *turn) int { return cmp.Compare(a.selected, b.selected) }) {
		l.end(t, Unfinished, now, neverArrived)
	}
}
