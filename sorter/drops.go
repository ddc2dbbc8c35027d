package sorter

import (
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/simdc/deviceflow/shelf"
)

// maxDrops bounds how many devices' drops a flow remembers.
const maxDrops = 100_000

// drops remembers the key of each device's last message, if that was dropped. Some servers hand a task
// out again for as long as they lack its result, and the device would then send it over and over.
type drops struct {
	mu   sync.Mutex
	keys map[uint64]uint64 // hashes of keys, by hashes of devices
}

// dropHashes lets a message that names no device stand for one.
func dropHashes(m *shelf.Message) (device, key uint64) {
	key = xxhash.Sum64(m.Key)
	if len(m.Device) == 0 {
		return key, key
	}
	return xxhash.Sum64(m.Device), key
}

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

// repeats reports whether m is its device's dropped message. If it is another, that one is forgotten.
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

// remembersDrops reports whether a drop of the request's message is to be kept in drops.
func (r *request) remembersDrops(route *Route) bool {
	return route.ResendPause > 0 && len(r.message.Key) > 0
}

// dropAgain answers the resend of a dropped message, after a pause that keeps its device from spinning.
func (r *request) dropAgain(route *Route) {
	select {
	case <-time.After(route.ResendPause):
	case <-r.sorter.stopping:
	}
	r.drop(route.DropReply)
}
