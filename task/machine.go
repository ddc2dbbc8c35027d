package task

import (
	"fmt"
	"runtime"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/simdc/deviceflow/alloc"
)

// MachineCapacity returns the cores and memory of this machine, or of the container that this process runs in.
// GPUs are not looked for.
func MachineCapacity() (alloc.Amounts, error) { return machineWithin(memlimit.FromCgroup) }

// machineWithin is MachineCapacity for a container whose memory limit comes from containerLimit.
func machineWithin(containerLimit memlimit.Provider) (alloc.Amounts, error) {
	memory, err := mem.VirtualMemory()
	if err != nil {
		return nil, fmt.Errorf("find out how much memory this machine has: %w", err)
	}
	total := memory.Total
	// An error means that there is no limit, or no control group to read it from.
	if limit, err := containerLimit(); err == nil {
		total = min(total, limit)
	}
	return alloc.Bundle("", float64(runtime.GOMAXPROCS(0)), float64(total), 0), nil
}
