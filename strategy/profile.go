package strategy

import "github.com/simdc/deviceflow/internal/profile"

// A Profile describes one device. Its name, its time to compute and its dropout affect the device's messages.
type Profile = profile.Profile

// Bandwidth returns the delay's bandwidth in bytes a second, or zero if there is none.
func (s *Strategy) Bandwidth() float64 {
	if s.delay == nil {
		return 0
	}
	return s.delay.bandwidth
}

// Lists reports whether the strategy's availability lists a device, under its own name or that of its profile, which may be nil.
func (s *Strategy) Lists(device []byte, p *Profile) bool {
	return s.availability.lists(s.availability.nameOf(device, p))
}

// nameOf returns the name under which to look a device up. A row of profiles may be dealt to several devices. Those that
// the table does not list themselves go by the row's name, or else by the id that the row gives.
func (a *availability) nameOf(device []byte, p *Profile) []byte {
	switch {
	case a == nil || p == nil || a.lists(device):
		return device
	case a.lists([]byte(p.Name)):
		return []byte(p.Name)
	default:
		return []byte(p.Device)
	}
}

func (a *availability) lists(device []byte) bool {
	if a == nil {
		return false
	}
	_, listed := a.find(device)
	return listed
}
