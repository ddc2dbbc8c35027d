package gate

import (
	"context"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/simdc/deviceflow/shelf"
)

// maxDrops bounds how many devices' drops a flow remembers.
const maxDrops = 100_000

// RememberDrop records that m has been dropped, if the route remembers drops and m has a key.
func (r Route) RememberDrop(m *shelf.Message) {
	if r.remembersDropOf(m) {
		r.Flow.drops.add(m)
	}
}

// WasDropped reports whether m is a resend of its device's last message, and that message was dropped. Such a resend
// does not enter the gate: the caller drops it again after [Gate.AfterResendPause].
func (r Route) WasDropped(m *shelf.Message) bool {
	return r.remembersDropOf(m) && r.Flow.drops.repeats(m)
}

func (r Route) remembersDropOf(m *shelf.Message) bool { return r.ResendPause > 0 && len(m.Key) > 0 }

// AfterResendPause gives the waiter the verdict Drop after the route's ResendPause, or as soon as the gate stops.
// The pause keeps a device from spinning. The resend has no ticket, so no call of Finish follows.
func (g *Gate) AfterResendPause(route Route, waiter Waiter) {
	pause, cancel := context.WithTimeout(g.running, route.ResendPause)
	context.AfterFunc(pause, func() {
		cancel()
		waiter.Receive(Drop)
	})
}

// drops remembers the key of each device's last message, if that message was dropped. Some servers hand a task
// out again for as long as they lack its result, and the device would then send the result over and over.
type drops struct {
	mu sync.Mutex
	// keys maps the hash of a device to the hash of its dropped key.
	keys map[uint64]uint64
}

// dropHashes hashes a message's device and key. If the message names no device, its key stands for the device.
func dropHashes(m *shelf.Message) (device, key uint64) {
	key = xxhash.Sum64(m.Key)
	if len(m.Device) == 0 {
		return key, key
	}
	return xxhash.Sum64(m.Device), key
}

// add remembers m. If maxDrops devices are remembered already, an arbitrary device is forgotten.
func (d *drops) add(m *shelf.Message) {
	device, key := dropHashes(m)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.keys == nil {
		d.keys = map[uint64]uint64{}
	}
	for other := range d.keys {
		if len(d.keys) < maxDrops {
			break
		}
		delete(d.keys, other)
	}
	d.keys[device] = key
}

// repeats reports whether m is its device's dropped message. If m is another message, the device's drop is forgotten.
func (d *drops) repeats(m *shelf.Message) bool {
	device, key := dropHashes(m)
	d.mu.Lock()
	defer d.mu.Unlock()
	dropped, found := d.keys[device]
	if found && dropped != key {
		delete(d.keys, device)
	}
	return found && dropped == key
}
