package load

import (
	"slices"
	"testing"
	"time"
)

func TestBlameGoesToWhoeverHeldTheTestUpLongest(t *testing.T) {
	var (
		waiting  = strain{length: pulse, used: 0.1, cores: 2, full: true, late: true}
		catching = strain{length: pulse, used: 1.9, cores: 2, full: true, late: true}
		calm     = strain{length: pulse, used: 1.9, cores: 2}
	)
	for name, c := range map[string]struct {
		pulses  []strain
		service bool
	}{
		"idle, with every connection waiting": {[]strain{waiting}, true},
		"a stall, and catching up after it":   {slices.Concat(slices.Repeat([]strain{waiting}, 3), []strain{catching, calm, calm, calm}), true},
		"one core of many in use":             {[]strain{{length: pulse, used: 1, cores: 16, full: true}}, true},
		"its only core in use":                {[]strain{{length: pulse, used: 0.98, cores: 1, full: true}}, false},
		"sharing two cores with the service":  {[]strain{{length: pulse, used: 1.3, cores: 2, full: true}}, false},
		"kept from the cores by others":       {[]strain{waiting, waiting, {length: time.Second, cores: 2, full: true}}, false},
		"late, with connections to spare":     {[]strain{waiting, {length: pulse, cores: 2, late: true}, catching}, false},
	} {
		var b blame
		for _, s := range c.pulses {
			b.add(s)
		}
		if b.service > b.sender != c.service {
			t.Errorf("%s: the service is blamed for %v, and the sender for %v", name, b.service, b.sender)
		}
	}
}

func TestTheSendersCPUTimeIsKnown(t *testing.T) {
	for before, began := cpuSeconds(), time.Now(); cpuSeconds() == before; {
		if time.Since(began) > time.Minute {
			t.Fatal("it stands still")
		}
	}
}
