package phones

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/simdc/deviceflow/phones/adb"
)

// A Cluster is the phones of one or more adb servers. It is safe for concurrent use.
type Cluster struct {
	config Config
	log    *slog.Logger
	live   live
	lender Lender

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
	c := &Cluster{config: config, log: cmp.Or(log, slog.New(slog.DiscardHandler)), lent: map[string]string{}}
	c.lender = c
	return c, nil
}

// Config returns the cluster's configuration with its defaults filled in. The caller must not change it.
func (c *Cluster) Config() Config { return c.config }

func (c *Cluster) server(name string) adb.Server {
	if name == Local {
		return adb.Server{Program: c.config.ADB}
	}
	return adb.Server{Program: c.config.ADB, Address: name}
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
