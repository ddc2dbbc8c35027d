package profile

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/simdc/deviceflow/internal/link"
)

// maxDealt bounds how many devices a fleet remembers. The hash of its id picks the row of any further device.
const maxDealt = 1 << 20

// A Fleet gives each device its profile and its link. It is safe for concurrent use.
type Fleet struct {
	// Table is never nil, but may have no rows.
	Table *Table
	// Coverage finds out whether the table's device column has any of the devices that come.
	Coverage Coverage
	// Named finds out whether any request names a device. Its miss has no id.
	Named Coverage

	network          network
	slows            bool
	byDevice, byName map[string]*Profile
	// toDeal has the rows that belong to no device.
	toDeal []*Profile

	// connections counts the senders that have named no device. They are dealt apart, so that a health check shifts no device's row.
	connections atomic.Uint64

	// misnamed is the id of the first device that did not get the row whose name is that id.
	misnamed atomic.Pointer[string]

	mu sync.RWMutex
	// turns has each device's place in the order of appearance, by the hash of its id.
	turns map[uint64]uint32
}

// NewFleet checks a network, and joins it with a table, which may be nil.
func NewFleet(n Network, table *Table) (*Fleet, error) {
	compiled, err := n.compile()
	if err != nil {
		return nil, err
	}
	if table == nil {
		table = new(Table)
	}

	f := &Fleet{
		Table:    table,
		network:  compiled,
		slows:    n.Up != nil || n.Down != nil || n.Latency != nil,
		byDevice: map[string]*Profile{},
		byName:   map[string]*Profile{},
		turns:    map[uint64]uint32{},
	}
	for i := range table.Rows {
		p := &table.Rows[i]
		f.slows = f.slows || p.Slows()
		if p.Name != "" {
			f.byName[p.Name] = p
		}
		if p.Device != "" {
			f.byDevice[p.Device] = p
		} else {
			f.toDeal = append(f.toDeal, p)
		}
	}
	return f, nil
}

// Slows reports whether any sender may have a link.
func (f *Fleet) Slows() bool { return f.slows }

// Any reports whether some profile meets a condition. A nil Fleet has no profile.
func (f *Fleet) Any(meets func(*Profile) bool) bool {
	return f != nil && slices.ContainsFunc(f.Table.Rows, func(p Profile) bool { return meets(&p) })
}

// Device returns the name that stands for the device with this id, and its link. The name is the id unless the device's row
// has one. When the rows are dealt again, their names become name#2, name#3 and so on, so that no two devices share one.
func (f *Fleet) Device(id []byte) (name []byte, _ link.Settings) {
	f.Named.Note(id, true)
	p, deal := f.rowOf(id)
	if namesake := f.byName[string(id)]; namesake != nil && namesake != p && f.misnamed.Load() == nil {
		f.misnamed.Store(new(string(id)))
	}
	switch {
	case p == nil || p.Name == "":
		name = id
	case deal == 0:
		name = []byte(p.Name)
	default:
		name = fmt.Appendf(nil, "%s#%d", p.Name, deal+1)
	}
	return name, f.linkOf(xxhash.Sum64(name), p)
}

// Misnamed returns the id of the first device that did not get the row whose name is that id. The table's name column was then
// probably meant to be its device column.
func (f *Fleet) Misnamed() (id string, ok bool) {
	if first := f.misnamed.Load(); first != nil {
		return *first, true
	}
	return "", false
}

// Connection returns the link of a new sender that names no device.
func (f *Fleet) Connection() link.Settings {
	f.Named.Note(nil, false)
	turn := f.connections.Add(1) - 1
	p, _ := f.rowAt(turn)
	return f.linkOf(turn, p)
}

// Profile returns the row of a device, by the name that [Fleet.Device] has returned. It returns nil if the device has no
// row, and if f is nil. The caller must not change the row.
func (f *Fleet) Profile(name []byte) *Profile {
	if f == nil || len(name) == 0 {
		return nil
	}
	if p := f.byName[string(name)]; p != nil {
		return p
	}
	if i := bytes.LastIndexByte(name, '#'); i > 0 {
		if p := f.byName[string(name[:i])]; p != nil && p.Device == "" {
			return p
		}
	}
	p, _ := f.rowOf(name)
	return p
}

func (f *Fleet) linkOf(sender uint64, p *Profile) link.Settings {
	settings := f.network.linkOf(sender)
	if p == nil {
		return settings
	}
	return p.applyTo(settings)
}

// rowOf returns a device's row, or nil, and how often that row had been dealt before.
func (f *Fleet) rowOf(id []byte) (_ *Profile, deal uint64) {
	p := f.byDevice[string(id)]
	if len(f.byDevice) > 0 {
		f.Coverage.Note(id, p != nil)
	}
	if p != nil || len(f.toDeal) == 0 {
		return p, 0
	}
	return f.rowAt(f.turnOf(xxhash.Sum64(id)))
}

func (f *Fleet) rowAt(turn uint64) (_ *Profile, deal uint64) {
	rows := uint64(len(f.toDeal))
	if rows == 0 {
		return nil, 0
	}
	return f.toDeal[turn%rows], turn / rows
}

// turnOf returns a device's place in the order of appearance.
func (f *Fleet) turnOf(device uint64) uint64 {
	f.mu.RLock()
	turn, known := f.turns[device]
	f.mu.RUnlock()
	if known {
		return uint64(turn)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	turn, known = f.turns[device] // another goroutine may have added it
	if !known {
		if len(f.turns) == maxDealt {
			return maxDealt + device>>8
		}
		turn = uint32(len(f.turns))
		f.turns[device] = turn
	}
	return uint64(turn)
}

// Describe says in sentences what the fleet does to senders.
func (f *Fleet) Describe() (lines []string) {
	if phrases := f.network.describe(); len(phrases) > 0 {
		lines = append(lines, "Each sender has a link with "+strings.Join(phrases, ", ")+".")
	}
	var rows []string
	if n := len(f.byDevice); n > 0 {
		rows = append(rows, fmt.Sprintf("%d for certain devices", n))
	}
	if n := len(f.toDeal); n > 0 {
		rows = append(rows, fmt.Sprintf("%d to deal to devices as they first appear", n))
	}
	if len(rows) > 0 {
		lines = append(lines, fmt.Sprintf("Profiles come from %s: %s.", f.Table.File, strings.Join(rows, ", and ")))
	}
	return lines
}
