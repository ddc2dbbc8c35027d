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
	live   liveReadings
	// lender hands out the phones. It is the cluster itself, unless the phones belong to another process.
	lender Allocator

	// refreshing lets only one refresh run at a time.
	refreshing sync.Mutex

	// mu guards the fields below.
	mu     sync.Mutex
	phones []Phone
	// listErr is the error of the last refresh.
	listErr error
	// reserved maps the id of each phone that is in use to its task.
	reserved map[string]string
	// unreached maps an address to the reason why `adb connect` failed for it.
	unreached map[string]string
}

// New checks a configuration. The cluster is empty until [Cluster.Find] or [Cluster.Watch] is called.
func New(config Config, log *slog.Logger) (*Cluster, error) {
	config, err := config.complete()
	if err != nil {
		return nil, err
	}
	c := &Cluster{config: config, log: cmp.Or(log, slog.New(slog.DiscardHandler)), reserved: map[string]string{}}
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

// List returns the phones as they were last seen, sorted by id. Addresses that could not be reached come last.
func (c *Cluster) List() []Phone {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.list()
}

// list is List for a caller that holds c.mu.
func (c *Cluster) list() []Phone {
	list := append([]Phone{}, c.phones...)

	// A phone may be listed twice, such as by cable and by Wi-Fi. Only one of its ids may be used:
	// the id that is reserved, or else the first.
	idInUse := map[string]string{} // by boot id
	for i := range list {
		p := &list[i]
		if task, reserved := c.reserved[p.ID]; reserved && p.State == Free {
			p.State = Busy
			p.Task = task
			p.Reading = c.live.reading(p.ID)
			idInUse[p.bootID] = p.ID
		}
	}
	for i := range list {
		p := &list[i]
		if p.State != Free {
			continue
		}
		if other := idInUse[p.bootID]; p.bootID != "" && other != "" {
			p.State = Duplicate
			p.Remedy = "it is the same phone as " + other
		} else {
			idInUse[p.bootID] = p.ID
		}
	}

	for _, address := range slices.Sorted(maps.Keys(c.unreached)) {
		if !slices.ContainsFunc(list, func(p Phone) bool { return p.ID == address }) {
			p := c.fromEntry(c.config.Servers[0], adb.Entry{Serial: address, State: Unreachable})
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
		if p.usableByTasks() {
			capacity[p.Grade]++
		}
	}
	return capacity
}

// Explain returns a line for each problem that keeps tasks from using a phone.
func (c *Cluster) Explain() (lines []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.listErr != nil {
		lines = append(lines, c.listErr.Error())
	}
	for _, p := range c.list() {
		if p.Remedy != "" {
			lines = append(lines, fmt.Sprintf("%s is %s: %s.", p.ID, p.State, p.Remedy))
		}
	}
	return lines
}
