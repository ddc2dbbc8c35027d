package redis_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
)

func TestOnlyAnUnclaimedBodyExpires(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	restrict(t, "acl", server)
	r := open(t, asDocumentedUser(server.URL()))
	const noExpiry = -1 // A key that is missing has -2.
	ttl := func(key string) int { return expect.Must(strconv.Atoi(server.Do("ttl", "deviceflow:"+key))) }

	// Each blob replaces the one before. They have no chunk, one, and several.
	for _, size := range []int{0, 10, 1 << 20} {
		expect.Must(0, blob.Write(t.Context(), r.Blobs(), "task/file", make([]byte, size)))
		if got := ttl("blob:task/file"); got != noExpiry {
			t.Errorf("a blob of %d bytes has a TTL of %d", size, got)
		}
	}

	expect.Must(0, blob.Write(t.Context(), r.shelf.Bodies(), "unclaimed", []byte("body")))
	if got := ttl("{flow}:body:unclaimed"); got <= 0 {
		t.Errorf("an unclaimed body has a TTL of %d", got)
	}
	claimed := &shelf.Message{Kind: shelf.Large, Origin: shelf.Origin{Replica: 1, Serial: 1}}
	expect.Must(0, r.appender.AppendLarge(claimed, strings.NewReader("body")))
	if got := ttl("{flow}:body:" + claimed.Origin.String()); got != noExpiry {
		t.Errorf("a claimed body has a TTL of %d", got)
	}
}
