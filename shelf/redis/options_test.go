package redis

import (
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
)

func TestTheSmallestClusterTakesNoMoreFilesThanOneRedis(t *testing.T) {
	single, cluster := expect.Must(ParseURL("redis://a")), expect.Must(ParseURL("redis+cluster://a,b,c"))
	if all := 3 * cluster.client.PoolSize; all > single.client.PoolSize {
		t.Errorf("three nodes may take %d connections", all)
	}
}
