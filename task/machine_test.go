package task

import (
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/simdc/deviceflow/alloc"
)

func TestAContainersLimitBoundsTheMachinesMemory(t *testing.T) {
	memory, err := mem.VirtualMemory()
	if err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		limit memlimit.Provider
		want  int64
	}{
		"a small limit":            {memlimit.Limit(64 << 20), 64 << 20},
		"a limit past the machine": {memlimit.Limit(1 << 60), int64(memory.Total)},
		"no limit":                 {func() (uint64, error) { return 0, memlimit.ErrNoLimit }, int64(memory.Total)},
	} {
		if got, err := machineWithin(test.limit); err != nil || got[alloc.LocalMemory] != test.want {
			t.Errorf("with %s, got %v (error: %v), want %d bytes", name, got, err, test.want)
		}
	}
}
