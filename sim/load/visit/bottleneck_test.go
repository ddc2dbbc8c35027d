package visit

import (
	"testing"
	"time"
)

func TestTheBottleneckIsWhoeverHeldTheTestUpLongest(t *testing.T) {
	var (
		waiting     = senderSample{length: sampleInterval, used: 0.1, cores: 2, full: true, late: true}
		catching    = senderSample{length: sampleInterval, used: 1.9, cores: 2, full: true, late: true}
		calm        = senderSample{length: sampleInterval, used: 1.9, cores: 2}
		descheduled = senderSample{length: time.Second, cores: 2, full: true}
		onlyLate    = senderSample{length: sampleInterval, cores: 2, late: true}
	)
	for name, c := range map[string]struct {
		samples []senderSample
		service bool
	}{
		"idle, with every connection waiting": {[]senderSample{waiting}, true},
		"a stall, and catching up after it":   {[]senderSample{waiting, waiting, waiting, catching, calm, calm, calm}, true},
		"one core of many in use":             {[]senderSample{{length: sampleInterval, used: 1, cores: 16, full: true}}, true},
		"its only core in use":                {[]senderSample{{length: sampleInterval, used: 0.98, cores: 1, full: true}}, false},
		"sharing two cores with the service":  {[]senderSample{{length: sampleInterval, used: 1.3, cores: 2, full: true}}, false},
		"kept from the cores by others":       {[]senderSample{waiting, waiting, descheduled}, false},
		"late, with connections to spare":     {[]senderSample{waiting, onlyLate, catching}, false},
	} {
		var b bottleneckMonitor
		for _, s := range c.samples {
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
