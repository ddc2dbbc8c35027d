package fleet

import (
	"fmt"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/profile"
)

// Profiles give the devices of a fleet their rows of a table. They are safe for concurrent use.
type Profiles struct {
	dealer *profile.Fleet
	// listed has the table's device column.
	listed map[string]bool
}

// NewProfiles deals the rows that name no device, in the fleet's order. It refuses a table whose device column has
// none of the fleet's devices.
func NewProfiles(table *profile.Table, grades []*Grade) (*Profiles, error) {
	dealer, err := profile.NewFleet(profile.Network{}, table)
	if err != nil {
		return nil, err
	}
	p := &Profiles{dealer: dealer, listed: map[string]bool{}}
	firstListed := ""
	for _, row := range table.Rows {
		if row.Device == "" {
			continue
		}
		if len(p.listed) == 0 {
			firstListed = row.Device
		}
		p.listed[row.Device] = true
	}

	anyListed := false
	for _, grade := range grades {
		for device := range grade.Devices {
			id := p.idInTable(grade.DeviceID(grade.First + device))
			anyListed = anyListed || p.listed[id]
			dealer.Device([]byte(id))
		}
	}
	if firstListed != "" && !anyListed {
		return nil, fmt.Errorf("it names none of the task's devices: it begins with %.70q, and they have ids such as %.70q; "+
			"leave its device column out to have the rows dealt", firstListed, grades[0].DeviceID(grades[0].First))
	}
	return p, nil
}

// idInTable returns what follows the slash in a device's id, if the table lists only that. Otherwise it returns the id.
func (p *Profiles) idInTable(id string) string {
	if _, bare, _ := strings.Cut(id, "/"); !p.listed[id] && p.listed[bare] {
		return bare
	}
	return id
}

// A Profile is what a table says of one device.
type Profile struct {
	// Row is nil if the device has none.
	Row *profile.Profile
	// Name stands for the device in journals. It is the device's id, unless the row has a name.
	Name string
	link link.Settings
}

// Of returns the profile of the device with an id. Nil Profiles give each device an empty one.
func (p *Profiles) Of(id string) Profile {
	own := Profile{Name: id}
	if p == nil {
		return own
	}
	var name []byte
	name, own.link = p.dealer.Device([]byte(p.idInTable(id)))
	own.Row = p.dealer.Profile(name)
	if own.Row != nil && own.Row.Name != "" {
		own.Name = string(name)
	}
	return own
}

// Download returns how long it takes so many bytes to reach the device.
func (p Profile) Download(bytes int64) time.Duration { return p.crossing(bytes, p.link.Down) }

// Upload returns how long it takes so many bytes from the device to reach the proxy.
func (p Profile) Upload(bytes int64) time.Duration { return p.crossing(bytes, p.link.Up) }

func (p Profile) crossing(bytes int64, bytesPerSecond float64) time.Duration {
	nanoseconds := float64(p.link.Latency / 2)
	if bytesPerSecond > 0 {
		nanoseconds += float64(bytes) * float64(time.Second) / bytesPerSecond
	}
	return time.Duration(min(nanoseconds, float64(Horizon)))
}
