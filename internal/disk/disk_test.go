package disk_test

import (
	"testing"

	"github.com/simdc/deviceflow/internal/disk"
)

func TestTheReserveIsKeptFree(t *testing.T) {
	const mib = 1 << 20
	for _, test := range []struct {
		usage disk.Usage
		most  uint64
	}{
		{disk.Usage{Free: 600 * mib, Total: 1 << 40}, 88 * mib},
		{disk.Usage{Free: 100 * mib, Total: 100 * mib}, 75 * mib},
	} {
		if test.usage.Admit(test.most) != nil || test.usage.Admit(test.most+1) == nil {
			t.Errorf("%+v should admit %d bytes and no more", test.usage, test.most)
		}
	}
}
