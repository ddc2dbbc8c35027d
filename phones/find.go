package phones

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
