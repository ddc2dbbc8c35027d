package phones

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/simdc/deviceflow/phones/adb"
)

const (
	listEvery    = 2 * time.Second
	connectEvery = 10 * time.Second
	// inspectEvery is also how long a phone that has failed is set aside.
	inspectEvery = time.Minute
	// atOnce bounds the adb processes that one look at the cluster starts.
	atOnce = 32
)

// A Cluster is the phones of one or more adb servers. It is safe for concurrent use.
type Cluster struct {
	config Config
	log    *slog.Logger
	live   live

	refreshing sync.Mutex
	mu         sync.Mutex
	phones     []Phone
	failure    error             // of the last listing
	lent       map[string]string // by id, the task
	unreached  map[string]string // by address, why `adb connect` failed
}

// New checks a configuration. The cluster is empty until [Cluster.Find] or [Cluster.Watch] is called.
func New(config Config, log *slog.Logger) (*Cluster, error) {
	config, err := config.complete()
	if err != nil {
		return nil, err
	}
	return &Cluster{config: config, log: cmp.Or(log, slog.New(slog.DiscardHandler)), lent: map[string]string{}}, nil
}

func (c *Cluster) server(name string) adb.Server {
	if name == Local {
		return adb.Server{Program: c.config.ADB}
	}
	return adb.Server{Program: c.config.ADB, Address: name}
}

// Find connects to the phones on the network, and looks at all phones once. If a server does not
// answer, the phones of the others are found all the same.
func (c *Cluster) Find(ctx context.Context) error {
	err := c.refresh(ctx)
	if ctx.Err() == nil && c.connect(ctx) {
		err = c.refresh(ctx)
	}
	return err
}

// Watch follows the phones until ctx is done, and calls changed with [Cluster.Capacity] whenever that changes.
func (c *Cluster) Watch(ctx context.Context, changed func(map[string]int)) {
	var connecting sync.WaitGroup
	defer connecting.Wait()
	connecting.Go(func() { // apart, since a phone that is away takes seconds to fail
		for c.connect(ctx); sleep(ctx, connectEvery) == nil; {
			c.connect(ctx)
		}
	})
	var capacity map[string]int
	var complaint string
	for ; ctx.Err() == nil; _ = sleep(ctx, listEvery) {
		err := c.refresh(ctx)
		if err != nil && err.Error() != complaint && ctx.Err() == nil {
			c.log.Warn("cannot list phones", "error", err)
		}
		complaint = fmt.Sprint(err)
		if now := c.Capacity(); ctx.Err() == nil && (capacity == nil || !maps.Equal(now, capacity)) {
			capacity = now
			changed(now)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// connect reports whether any phone was absent.
func (c *Cluster) connect(ctx context.Context) (tried bool) {
	known := c.known()
	failures := make([]error, len(c.config.Connect))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, address := range c.config.Connect {
		if _, ok := known[address]; !ok {
			tried = true
			group.Go(func() error {
				failures[i] = c.server(c.config.Servers[0]).Connect(ctx, address)
				return nil
			})
		}
	}
	_ = group.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unreached = map[string]string{}
	for i, err := range failures {
		if err != nil {
			c.unreached[c.config.Connect[i]] = err.Error()
		}
	}
	return tried
}

func (c *Cluster) known() map[string]Phone {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := map[string]Phone{}
	for _, p := range c.phones {
		known[p.ID] = p
	}
	return known
}

// refresh lists the phones, and inspects those that are new, or that are free and were last inspected long ago.
func (c *Cluster) refresh(ctx context.Context) (err error) {
	c.refreshing.Lock()
	defer c.refreshing.Unlock()
	var found []Phone
	for _, server := range c.config.Servers {
		entries, listErr := c.server(server).List(ctx)
		if listErr != nil {
			err = errors.Join(err, fmt.Errorf("adb server %s: %w", server, listErr))
		}
		for _, entry := range entries {
			found = append(found, c.listed(server, entry))
		}
	}
	slices.SortStableFunc(found, func(a, b Phone) int { return cmp.Compare(a.ID, b.ID) })

	known := c.known()
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, p := range found {
		switch before, ok := known[p.ID]; {
		case p.State != adb.Usable:
		case ok && before.transport == p.transport && !before.inspected.IsZero() && (c.isLent(p.ID) || time.Since(before.inspected) < inspectEvery):
			found[i] = before
		default:
			group.Go(func() error { c.inspect(ctx, &found[i]); return nil })
		}
	}
	_ = group.Wait()
	if ctx.Err() == nil {
		c.replace(found, err)
	}
	return cmp.Or(ctx.Err(), err)
}

func (c *Cluster) isLent(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, lent := c.lent[id]
	return lent
}

func (c *Cluster) replace(found []Phone, failure error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	gone := map[string]Phone{}
	for _, p := range c.phones {
		gone[p.ID] = p
	}
	for i, p := range found {
		before := gone[p.ID]
		if delete(gone, p.ID); before.State == Faulty && !p.inspected.IsZero() && before.inspected.After(p.inspected) {
			found[i] = before // it failed while the others were inspected
		} else if before.State != p.State {
			c.log.Info("phone found", "phone", p.ID, "state", p.State, "grade", p.Grade)
		}
	}
	for id := range gone {
		c.log.Info("phone left", "phone", id)
	}
	c.phones, c.failure = found, failure
}

// List returns the phones as they were last seen, by id.
func (c *Cluster) List() []Phone {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.list()
}

func (c *Cluster) list() []Phone {
	list := append([]Phone{}, c.phones...)
	ways := map[string]string{} // by boot, the id under which a phone is used
	for i, p := range list {
		if task, lent := c.lent[p.ID]; p.State == Free && lent {
			list[i].State, list[i].Task, list[i].Reading, ways[p.boot] = Busy, task, c.live.reading(p.ID), p.ID
		}
	}
	for i, p := range list {
		if way := ways[p.boot]; p.State == Free && p.boot != "" && way != "" {
			list[i].State, list[i].Remedy = Duplicate, "it is the same phone as "+way
		} else if p.State == Free {
			ways[p.boot] = p.ID
		}
	}
	for _, address := range slices.Sorted(maps.Keys(c.unreached)) {
		if !slices.ContainsFunc(list, func(p Phone) bool { return p.ID == address }) {
			p := c.listed(c.config.Servers[0], adb.Entry{Serial: address, State: Unreachable})
			p.Remedy = c.unreached[address] + "; check the address, and that wireless debugging is on"
			list = append(list, p)
		}
	}
	return list
}

// Capacity counts, by grade, the phones that tasks can use, free or busy.
func (c *Cluster) Capacity() map[string]int {
	capacity := map[string]int{}
	for _, p := range c.List() {
		if p.pooled() {
			capacity[p.Grade]++
		}
	}
	return capacity
}

// Explain says, a line for each, what keeps phones from tasks.
func (c *Cluster) Explain() (lines []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failure != nil {
		lines = append(lines, c.failure.Error())
	}
	for _, p := range c.list() {
		if p.Remedy != "" {
			lines = append(lines, fmt.Sprintf("%s is %s: %s.", p.ID, p.State, p.Remedy))
		}
	}
	return lines
}

// take lends the free phone with the highest score above zero.
func (c *Cluster) take(task string, score func(Phone) int) (best Phone, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	highest := 0
	for _, p := range c.list() {
		if p.State == Free && score(p) > highest {
			best, highest = p, score(p)
		}
	}
	if highest > 0 {
		c.lent[best.ID] = task
	}
	return best, highest > 0
}

// giveBack ends a loan. A phone with a fault is set aside until it is next inspected.
func (c *Cluster) giveBack(id string, fault error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.lent, id)
	if i := slices.IndexFunc(c.phones, func(p Phone) bool { return p.ID == id }); i >= 0 && fault != nil && c.phones[i].State == Free {
		c.phones[i].State, c.phones[i].Remedy, c.phones[i].inspected = Faulty, fault.Error()+"; it is tried again in a minute", time.Now()
	}
}
