package dispatcher_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/memory"
	"github.com/simdc/deviceflow/strategy"
)

// configure reads a flow's strategy, round and limits from YAML.
func configure(text string) dispatcher.Config {
	var f struct {
		Strategy    strategy.Spec  `json:"strategy"`
		Round       strategy.Round `json:"round"`
		MaxRate     float64        `json:"max_rate"`
		MaxAttempts int            `json:"max_attempts"`
		Slots       int            `json:"slots"`
		Repeats     int            `json:"repeats"`
		Order       string         `json:"order"`
		MaxBytes    int64          `json:"max_bytes"`
	}
	f.Slots, f.Repeats = 1000, 1000
	expect.Must(strict.Decode("test", []byte(text), &f))
	order := dispatcher.Unordered
	switch f.Order {
	case "sender":
		order = dispatcher.BySender
	case "flow":
		order = dispatcher.ByFlow
	}
	return dispatcher.Config{
		Strategy: expect.Must(strategy.Compile(f.Strategy, 0)), Round: f.Round, Seed: 1,
		MaxRate: f.MaxRate, MaxAttempts: f.MaxAttempts, MaxInFlight: f.Slots, Repeats: f.Repeats, MaxBytes: f.MaxBytes,
		Order: order,
	}
}

// A rig is a dispatcher on a memory store, in a bubble of controlled time. It is also the upstream.
type rig struct {
	*testing.T
	*dispatcher.Dispatcher
	store    shelf.Store
	shelf    *flakyShelf
	appender *shelf.Appender
	began    time.Time
	stop     func() error
	// lapsed takes the dispatcher's lease away.
	lapsed    atomic.Bool
	scheduler dispatcher.Scheduler

	mu sync.Mutex
	// answer gives the outcome of each job, which is reported after its Latency.
	answer func(*dispatcher.Job) dispatcher.Outcome
	sent   []attempt
	log    strings.Builder
}

type attempt struct {
	number uint64
	at     time.Duration
}

// A flakyShelf refuses commits while failing is set. It can also be slow to read, and lose messages to damage.
type flakyShelf struct {
	shelf.Shelf
	failing atomic.Bool
	// listings counts the calls of Pages.
	listings atomic.Int64
	// readTime is how long each read of the log takes, in nanoseconds.
	readTime atomic.Int64
	// tailLead is how many messages Tail counts that are not yet in the log.
	tailLead atomic.Uint64
	// damaged has as its keys the numbers of the messages that cannot be read back.
	damaged sync.Map
}

var errFlippedBit = errors.New("a bit has flipped")

func (s *flakyShelf) Tail(ctx context.Context) (shelf.Tail, error) {
	tail, err := s.Shelf.Tail(ctx)
	tail.Next += s.tailLead.Load()
	return tail, err
}

func (s *flakyShelf) Pages(ctx context.Context, from uint64, limit int) ([]shelf.Page, error) {
	s.listings.Add(1)
	return s.Shelf.Pages(ctx, from, limit)
}

func (s *flakyShelf) Read(ctx context.Context, from uint64, maxBytes int) ([]shelf.Message, error) {
	time.Sleep(time.Duration(s.readTime.Load()))
	messages, err := s.Shelf.Read(ctx, from, maxBytes)
	for i := range messages {
		s.damage(&messages[i])
	}
	return messages, err
}

func (s *flakyShelf) Due(ctx context.Context, from shelf.Slot, until time.Time, limit int) ([]shelf.Entry, time.Time, error) {
	entries, next, err := s.Shelf.Due(ctx, from, until, limit)
	for i := range entries {
		s.damage(&entries[i].Message)
	}
	return entries, next, err
}

func (s *flakyShelf) damage(m *shelf.Message) {
	if _, damaged := s.damaged.Load(m.Number); damaged {
		*m = shelf.Message{Kind: m.Kind, Size: m.Weight(), Number: m.Number, Page: m.Page, Damage: errFlippedBit}
	}
}

func (s *flakyShelf) Commit(ctx context.Context, c *shelf.Commit) error {
	if s.failing.Load() {
		return errors.New("the store is away")
	}
	return s.Shelf.Commit(ctx, c)
}

func withRig(t *testing.T, config string, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, store: memory.New(), began: time.Now()}
		r.answer = func(*dispatcher.Job) dispatcher.Outcome { return dispatcher.Outcome{Fate: dispatcher.Delivered} }
		r.shelf = &flakyShelf{Shelf: expect.Must(r.store.Shelf(t.Context(), "flow"))}
		r.appender = expect.Must(shelf.NewAppender(t.Context(), r.shelf, 1<<30))
		defer r.scheduler.Close()
		r.start(config)
		defer func() { _ = r.stop() }()
		test(r)
	})
}

func (r *rig) start(config string) {
	ctx, cancel := context.WithCancel(r.Context())
	fence := expect.Must(r.shelf.Acquire(ctx, 1, nil))
	options := dispatcher.Options{Flow: "flow", Source: r.shelf, Log: slog.New(slog.NewTextHandler(r, nil))}
	env := dispatcher.Env{
		Sender: r, Committer: r.shelf, Fence: fence,
		Now: r.store.Now, Scheduler: &r.scheduler, Leased: func() bool { return !r.lapsed.Load() },
	}
	d := dispatcher.New(expect.Must(dispatcher.NewCore(ctx, options, configure(config), r.store.Now())), env)
	r.shelf.Watch(d.Appended)
	ended := make(chan error, 1)
	go func() { ended <- d.Run(ctx, time.Hour) }()
	r.Dispatcher = d
	r.stop = sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) Send(job *dispatcher.Job, done func(*dispatcher.Job, dispatcher.Outcome)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if damage := job.Message.Damage; damage != nil { // A flow fails such a message without asking the upstream.
		go done(job, dispatcher.Outcome{Fate: dispatcher.Failed, Err: damage, ShelfFailed: true})
		return
	}
	r.sent = append(r.sent, attempt{job.Message.Number, time.Since(r.began)})
	o := r.answer(job)
	time.AfterFunc(o.Latency, func() { done(job, o) })
}

func (r *rig) answers(answer func(*dispatcher.Job) dispatcher.Outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = answer
}

func (r *rig) add(n int) { r.addLike(n, shelf.Message{Body: []byte("update"), Size: 6}) }

func (r *rig) addLike(n int, m shelf.Message) {
	for range n {
		expect.Must(r.appender.Append(&m))
	}
	synctest.Wait()
}

// until lets time pass to just after the given second.
func (r *rig) until(second float64) {
	time.Sleep(time.Until(r.began.Add(time.Duration(second * float64(time.Second)))))
	synctest.Wait()
}

func (r *rig) attempts() []attempt {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.sent)
}

// wantSent compares the times of all attempts so far, as "count@time count@time".
func (r *rig) wantSent(want string) {
	r.Helper()
	var groups []string
	for sent := r.attempts(); len(sent) > 0; {
		at, n := sent[0].at.Round(time.Millisecond), 0
		for n < len(sent) && sent[n].at.Round(time.Millisecond) == at {
			n++
		}
		groups = append(groups, fmt.Sprintf("%d@%v", n, at))
		sent = sent[n:]
	}
	if got := strings.Join(groups, " "); got != want {
		r.Fatalf("sent %s\nwant %s", got, want)
	}
}

func (r *rig) wantCounts(want dispatcher.Counts) dispatcher.Status {
	r.Helper()
	status := expect.Must(r.Status(r.Context()))
	if status.Counts != want {
		r.Fatalf("counts are %+v\nwant       %+v", status.Counts, want)
	}
	return status
}

func (r *rig) wantLogged(text string, times int) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Count(r.log.String(), text); got != times {
		r.Fatalf("the log has %q %d times, want %d:\n%s", text, got, times, &r.log)
	}
}
