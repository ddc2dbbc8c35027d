package queue

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/sim/ray"
)

// surveyInterval is how often use is measured, and the clusters that tasks name are asked for their capacity.
const surveyInterval = 2 * time.Second

// A ResourceName says which resource is meant.
type ResourceName struct {
	Resource alloc.Kind `json:"resource"`
	// Grade is set for phones.
	Grade string `json:"grade,omitempty"`
	// Cluster is set for the resources of a Ray cluster.
	Cluster string `json:"cluster,omitempty"`
}

func nameOf(r alloc.Resource) ResourceName {
	if r.Kind == alloc.Phones {
		return ResourceName{Resource: r.Kind, Grade: r.Of}
	}
	return ResourceName{Resource: r.Kind, Cluster: r.Of}
}

// clusterOf returns the Ray cluster that has a resource. It is empty for this machine's resources and for phones.
func clusterOf(r alloc.Resource) ray.Cluster { return ray.Cluster(nameOf(r).Cluster) }

// Usage describes one resource, in cores, bytes, cards or phones.
type Usage struct {
	ResourceName
	Capacity float64 `json:"capacity"`
	Frozen   float64 `json:"frozen"`
	Free     float64 `json:"free"`
	// Holders are the running tasks that have frozen some of it, by id.
	Holders []Holder `json:"holders,omitempty"`
	// Used is what all programs on the machines use together. It is nil if that was not measured.
	Used *float64 `json:"used,omitempty"`
}

// A Holder is a running task, and how much of a resource it has frozen.
type Holder struct {
	Task   string  `json:"task"`
	Amount float64 `json:"amount"`
}

// holders lists the tasks that have frozen some of a resource in this replica's pool. The caller holds m.mu.
func (m *Manager) holders(resource alloc.Resource) (all []Holder) {
	for _, r := range m.running {
		if amount := r.Need[resource]; amount > 0 && m.takesFromPool(r, resource) {
			all = append(all, Holder{Task: r.ID, Amount: resource.Kind.Units(amount)})
		}
	}
	slices.SortFunc(all, func(a, b Holder) int { return strings.Compare(a.Task, b.Task) })
	return all
}

// Resources describes this replica's pool.
func (m *Manager) Resources(ctx context.Context) (all []Usage, err error) {
	err = m.withIndex(ctx, func() error {
		all = m.usage()
		return nil
	})
	return all, err
}

// usage lists how much of each resource the pool has, and how much is frozen. The caller holds m.mu.
func (m *Manager) usage() (all []Usage) {
	capacity := m.pool.Capacity()
	frozen := m.pool.Frozen()
	free := m.pool.Free()
	named := maps.Clone(frozen)
	maps.Copy(named, capacity)
	for _, r := range named.Resources() {
		u := Usage{
			ResourceName: nameOf(r),
			Capacity:     r.Kind.Units(capacity[r]),
			Frozen:       r.Kind.Units(frozen[r]),
			Free:         r.Kind.Units(free[r]),
			Holders:      m.holders(r),
		}
		if used, ok := m.used[r]; ok {
			u.Used = new(r.Kind.Units(used))
		}
		all = append(all, u)
	}
	return all
}

// Resize sets the capacity of the resources that it names. Running tasks keep what they have.
func (m *Manager) Resize(capacity alloc.Amounts) {
	m.mu.Lock()
	m.resize(capacity)
	m.mu.Unlock()
	m.reconcile(m.lifetime)
}

// resize sets capacities in the pool, and trims the requests of queued tasks to fit. The caller holds m.mu.
func (m *Manager) resize(capacity alloc.Amounts) {
	before := m.pool.Capacity()
	m.pool.Resize(capacity)
	if maps.Equal(before, m.pool.Capacity()) {
		return
	}
	m.scheduleNeeded = true
	for _, r := range m.queued {
		if r.Slack.Count > 0 {
			m.queue.Add(m.trimmedRequest(r))
		}
	}
}

// SetPhones says how many phones there are of each grade. A grade that byGrade leaves out has none.
func (m *Manager) SetPhones(byGrade map[string]int) {
	phones := alloc.Amounts{}
	m.mu.Lock()
	for r := range m.pool.Capacity() {
		if r.Kind == alloc.Phones {
			phones[r] = 0
		}
	}
	m.mu.Unlock()
	maps.Copy(phones, alloc.PhonesByGrade(byGrade))
	m.Resize(phones)
}

// survey measures what is in use on this machine, and asks each Ray cluster for its capacity and its use.
func (m *Manager) survey(ctx context.Context) {
	used := alloc.Amounts{}
	if busy, err := cpu.PercentWithContext(ctx, 0, true); err == nil {
		for _, percent := range busy {
			used[alloc.Resource{Kind: alloc.CPU}] += alloc.CPU.Amount(percent / 100)
		}
	}
	if memory, err := mem.VirtualMemoryWithContext(ctx); err == nil {
		used[alloc.LocalMemory] = int64(memory.Total - memory.Available)
	}
	var asking sync.WaitGroup
	for c := range m.pruneClusters() {
		asking.Go(func() { m.surveyCluster(ctx, c, used) })
	}
	asking.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.used = used
}

// pruneClusters returns the Ray clusters that a queued or running task names.
// It takes all other clusters out of the pool, since they will not be surveyed any more.
func (m *Manager) pruneClusters() map[ray.Cluster]bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	named := map[ray.Cluster]bool{}
	for _, r := range m.tasks {
		if r.State.Ended() {
			continue
		}
		for resource := range r.Need {
			named[clusterOf(resource)] = true
		}
	}
	for r := range m.pool.Capacity() {
		if c := clusterOf(r); c != "" && !named[c] {
			m.pool.Forget(r)
		}
	}
	delete(named, "")
	return named
}

// surveyCluster updates the pool with a cluster's capacity, and adds the cluster's use to used.
// A cluster that does not answer gets no capacity, so that its tasks wait and do not fail.
func (m *Manager) surveyCluster(ctx context.Context, c ray.Cluster, used alloc.Amounts) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	nodes, _ := c.Nodes(ctx)
	m.Resize(c.Amounts(nodes...))
	if measured, err := c.Used(ctx); err == nil {
		amounts := c.Amounts(measured)
		delete(amounts, alloc.Resource{Kind: alloc.GPU, Of: string(c)})
		m.mu.Lock()
		defer m.mu.Unlock()
		maps.Copy(used, amounts)
	}
}
