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
	// inspectEvery is how often a free phone is inspected, and so how long a faulty phone is set aside.
	inspectEvery = time.Minute
	// maxParallelADB bounds the adb processes that a refresh, or a round of connecting, runs at once.
	maxParallelADB = 32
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
	// Connecting has its own goroutine, since it takes seconds to fail for a phone that is away.
	connecting.Go(func() {
		c.connect(ctx)
		for sleep(ctx, connectEvery) == nil {
			c.connect(ctx)
		}
	})
	var capacity map[string]int
	var lastError string // so that an error that lasts is logged once
	for ctx.Err() == nil {
		err := c.refresh(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil && err.Error() != lastError {
			c.log.Warn("cannot list phones", "error", err)
		}
		lastError = fmt.Sprint(err)
		if now := c.Capacity(); capacity == nil || !maps.Equal(now, capacity) {
			capacity = now
			changed(now)
		}
		_ = sleep(ctx, listEvery)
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

// connect runs `adb connect` for each configured address that is not listed, and reports whether there was any.
func (c *Cluster) connect(ctx context.Context) (tried bool) {
	known := c.known()
	failures := make([]error, len(c.config.Connect))
	var group errgroup.Group
	group.SetLimit(maxParallelADB)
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

// known returns the phones of the last refresh, by id.
func (c *Cluster) known() map[string]Phone {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := map[string]Phone{}
	for _, p := range c.phones {
		known[p.ID] = p
	}
	return known
}

// refresh lists the phones of all servers, and inspects the phones that are new or due for it.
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
			found = append(found, c.fromEntry(server, entry))
		}
	}
	slices.SortStableFunc(found, func(a, b Phone) int { return cmp.Compare(a.ID, b.ID) })

	known := c.known()
	var group errgroup.Group
	group.SetLimit(maxParallelADB)
	for i, p := range found {
		if p.State != adb.Usable {
			continue
		}
		if before, ok := known[p.ID]; ok && c.stillCurrent(before, p) {
			found[i] = before
			continue
		}
		group.Go(func() error {
			c.inspect(ctx, &found[i])
			return nil
		})
	}
	_ = group.Wait()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	c.replace(found, err)
	return err
}

// stillCurrent reports whether an earlier inspection still holds for a phone that was just listed.
// A phone that is reserved is not disturbed, however old its inspection is.
func (c *Cluster) stillCurrent(before, listed Phone) bool {
	replugged := before.transport != listed.transport
	if replugged || before.inspected.IsZero() {
		return false
	}
	return c.isLent(listed.ID) || time.Since(before.inspected) < inspectEvery
}

// replace stores the result of a refresh, and logs what has changed.
func (c *Cluster) replace(found []Phone, listErr error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	gone := map[string]Phone{}
	for _, p := range c.phones {
		gone[p.ID] = p
	}
	for i, p := range found {
		before := gone[p.ID]
		delete(gone, p.ID)
		failedDuringRefresh := before.State == Faulty && !p.inspected.IsZero() && before.inspected.After(p.inspected)
		if failedDuringRefresh {
			found[i] = before
		} else if before.State != p.State {
			c.log.Info("phone found", "phone", p.ID, "state", p.State, "grade", p.Grade)
		}
	}
	for id := range gone {
		c.log.Info("phone left", "phone", id)
	}
	c.phones = found
	c.listErr = listErr
}
