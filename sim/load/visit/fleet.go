package visit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/profile"
	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
)

// A fleet is the devices that take turns to visit. They are numbered from 0.
type fleet struct {
	count uint64
	// names is nil if the devices go by their numbers.
	names []string
	table table
	// profiles is nil if the devices have neither profiles nor links.
	profiles *profile.Fleet

	// The first visit is that of the device firstTurn, and the numbers in devices' names begin at firstName.
	firstTurn, firstName uint64
}

// readFleet reads the tables of a plan. It leaves the count at zero if nothing gives one.
func readFleet(p *Plan) (f *fleet, notes []string, err error) {
	w := &p.Workload
	f = &fleet{names: p.Strategy.Devices()}
	if notes, err = f.readProfiles(w, p.Seed); err != nil {
		return nil, nil, err
	}
	listed := len(f.names)
	if w.Table != nil {
		if f.table, err = readTable(w.Table, w.templateSources()); err != nil {
			return nil, nil, err
		}
		if f.table.names != nil {
			f.names = f.table.names
		}
		listed = len(f.table.lines)
		if f.table.idle {
			notes = append(notes, fmt.Sprintf("%s has no column called device, and no template names one of its columns. "+
				"Its first row is taken for the header, and the others only give the number of devices.", sheet.Plain(f.table.file)))
		}
	}
	if f.names != nil && max(p.Devices, listed) > len(f.names) || listed > 0 && p.Devices > listed {
		return nil, nil, strict.Errorf("devices", "the strategy's availability or the profiles list only %d", len(f.names))
	}
	if f.count = uint64(p.Devices); f.count == 0 {
		f.count = uint64(listed)
	}
	return f, notes, f.checkOwners()
}

func (f *fleet) readProfiles(w *Workload, seed int64) (notes []string, err error) {
	network := w.Network
	if w.Profiles == nil && network == (profile.Network{}) {
		return nil, nil
	}
	if network.Seed == nil {
		network.Seed = &seed
	}
	var rows *profile.Table
	if w.Profiles != nil {
		if rows, err = profile.ReadTable(w.Profiles.Name, w.Profiles.Data); err != nil {
			return nil, err
		}
		if len(rows.Ignored) > 0 && (w.Table == nil || w.Table.Name != w.Profiles.Name) {
			ignored := strings.Join(rows.Ignored, ", ")
			notes = append(notes, sheet.Plain(rows.File+": these columns mean nothing to a profile: "+ignored+"."))
		}
		if f.names == nil && w.Table == nil {
			f.names = ownersOf(rows)
		}
	}
	f.profiles, err = profile.NewFleet(network, rows)
	return notes, err
}

// ownersOf returns the devices of a table in which every row belongs to one, and otherwise nil.
func ownersOf(rows *profile.Table) (names []string) {
	for _, p := range rows.Rows {
		if p.Device == "" {
			return nil
		}
		names = append(names, p.Device)
	}
	return names
}

// checkOwners refuses profiles that belong to devices, if none of those takes part.
func (f *fleet) checkOwners() error {
	if !f.profiles.Any(func(p *profile.Profile) bool { return p.Device != "" }) {
		return nil
	}
	owners := map[string]bool{}
	for _, p := range f.profiles.Table.Rows {
		owners[p.Device] = true
		if _, err := strconv.ParseUint(p.Device, 10, 64); err == nil && f.names == nil {
			return nil
		}
	}
	if slices.ContainsFunc(f.names, func(name string) bool { return owners[name] }) {
		return nil
	}
	return strict.Errorf("profiles", "no device of the test has a row of its own; they have names such as %.40q", f.name(0))
}

// settle gives a fleet that has no count one device for each visit of a round. It then makes the fleet begin at a later visit.
func (f *fleet) settle(roundSize int, firstVisit uint64) {
	if f.count > 0 {
		f.firstTurn = firstVisit
	} else {
		f.count, f.firstName = uint64(roundSize), firstVisit
	}
}

// deviceOf returns the number of the device that makes a visit.
func (f *fleet) deviceOf(visit uint64) uint64 { return (visit + f.firstTurn) % f.count }

func (f *fleet) name(device uint64) string {
	if f.names != nil {
		return f.names[device]
	}
	return strconv.FormatUint(device+f.firstName, 10)
}

// profileName returns the name that stands for a device in draws and in an availability, and the device's link.
func (f *fleet) profileName(device uint64) ([]byte, link.Settings) {
	if f.profiles == nil {
		return []byte(f.name(device)), link.Settings{}
	}
	return f.profiles.Device([]byte(f.name(device)))
}

func (f *fleet) hasLinks() bool { return f.profiles != nil && f.profiles.Slows() }
