package units_test

import (
	"testing"

	"github.com/simdc/deviceflow/internal/units"
)

func TestBandwidthsTellBitsFromBytes(t *testing.T) {
	for text, want := range map[string]float64{
		"25MB/s": 25e6, "25MBps": 25e6, "1.5 kB/s": 1500, "2KiB/s": 2048, "1.5B/s": 1.5,
		"200Mbit/s": 25e6, "200  Mbps": 25e6, "200mbps": 25e6, "200Mb/s": 25e6, "8 MiBits/s": 1 << 20, "1e3bit/s": 125,
		"200": 0, "5MB": 0, "0Mbps": 0, "1,5Mbps": 0, "-1Mbps": 0, "1.2.3B/s": 0, "1iB/s": 0,
	} {
		got, ok := units.ParseBandwidth(text)
		if got.BytesPerSecond() != want || ok != (want > 0) {
			t.Errorf("%q is %g bytes a second (%v), want %g", text, got.BytesPerSecond(), ok, want)
		}
	}
}

func TestABandwidthIsTruncatedInItsOwnUnit(t *testing.T) {
	for text, want := range map[string]float64{"12.5B/s": 12, "12.5bit/s": 1.5, "0.5B/s": 0} {
		b, _ := units.ParseBandwidth(text)
		if got := b.Truncate().BytesPerSecond(); got != want {
			t.Errorf("%q is %g bytes a second, want %g", text, got, want)
		}
	}
}
