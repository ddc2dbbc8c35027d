package task

import (
	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/internal/strict"
)

// These are the sizes of the tables that a run keeps in memory, in bytes and without spare capacity or garbage.
const (
	// bytesPerSelectedDevice covers a device's turn, and its entries in the ledger and in its batch.
	bytesPerSelectedDevice = 100
	// bytesPerUpdate covers an update's time of arrival, and the built-in cloud's check for repeats.
	bytesPerUpdate = 40
	// bytesPerWeight covers two versions of the model, and the sums that make the next.
	bytesPerWeight = 16
)

// leastMemory returns a lower bound of the bytes that a run needs in the process that runs it.
// It leaves out CSV files and operators' programs, whose needs are not known before they are used.
// It also leaves out the bodies of shelved messages, which go to disk once they have used a fixed budget.
func (t *Task) leastMemory() int64 {
	perSelected := int64(bytesPerSelectedDevice)
	if t.Cloud.URL == "" {
		perSelected += bytesPerUpdate
	}
	total := int64(t.ModelSize) * bytesPerWeight
	used := map[string]bool{}
	for _, e := range t.Fleet {
		used[e.Dataset] = true
		total += int64(t.MostSelected(e)) * perSelected
	}
	for name := range used {
		total += t.Datasets[name].HeldOutBytes()
	}
	return total
}

// MemoryLimit returns the bytes that a task's own process may use in a pool: the memory that the task has frozen
// on this machine. A task that freezes none here, since its devices play on Ray or on phones, may use all of the pool's.
func MemoryLimit(frozen, pool alloc.Amounts) int64 {
	if bytes := frozen[alloc.LocalMemory]; bytes > 0 {
		return bytes
	}
	return pool[alloc.LocalMemory]
}

// FitMemory refuses a task that cannot run in the memory which d would give it in a pool.
// Otherwise it returns d without the slack that the task cannot spare.
func (t *Task) FitMemory(d Demand, pool alloc.Amounts) (Demand, error) {
	least := t.leastMemory()
	given := MemoryLimit(d.Need, pool)
	if least > given {
		source := "its bundles have"
		remedy := "raise bundle.memory"
		if d.Need[alloc.LocalMemory] == 0 {
			source = "the server's pool has"
			remedy = "raise the server's --memory"
		}
		return d, t.Locate(strict.Errorf("fleet",
			"the task needs at least %s of memory, and %s %s; %s, or lower devices, sample or model_size",
			alloc.Memory.Format(float64(least)), source, alloc.Memory.Format(float64(given)), remedy))
	}
	if perBundle := d.Slack.Bundle[alloc.LocalMemory]; perBundle > 0 {
		d.Slack.Count = int(min(int64(d.Slack.Count), (given-least)/perBundle))
	}
	return d, nil
}
