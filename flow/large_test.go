package flow_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
)

func checksum(data string) string {
	sum := sha256.New()
	_, _ = io.WriteString(sum, data)
	return fmt.Sprintf("%x of %d bytes", sum.Sum(nil), len(data))
}

// Bodies of middling size share buffers, so each must still arrive as it was sent.
func TestHeldBodiesOfEverySizeArriveWhole(t *testing.T) {
	t.Parallel()
	p, up := start(t, "flows: [{id: f, "+atOnce+"}]")
	device, all := p.Device(), noise(9<<20)
	for i, size := range []int{256 << 10, 256<<10 + 1, 8 << 20, 1 << 20, 8<<20 + 1, 300 << 10, 5000, 2 << 20} {
		body := all[i : i+size]
		answer, err := device.RoundTrip(rig.Request("POST /", body))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "at the upstream", checksum(up.Received()[i].Body), checksum(body))
		equal(t, "the echo", checksum(answer.Body), checksum(body))
	}
}

func TestLargeBodiesArriveWhole(t *testing.T) {
	t.Parallel()
	model := noise(20<<20 + 7)
	want := checksum(model)
	eachStore(t, func(t *testing.T, shelf string) {
		for _, over := range []protocol{overHTTP, overHTTP2, overGRPC} {
			t.Run(over.name, func(t *testing.T) { // in turn, to bound the test's own memory
				up := over.serve(t)
				p := rig.Open(t, file(up.url, shelf+fmt.Sprintf(`
flows:
  - {id: hold-%s, match: {headers: {X-Reply: hold}}, %s}
  - {id: ack-%[1]s, match: {headers: {X-Reply: ack}}, reply: ack, %[2]s}`, over.name, atOnce)))
				send := over.dial(t, p.Listen, nil)
				for i, reply := range []string{"hold", "ack"} {
					o := send(model, "x-reply", reply)
					equal(t, reply, o.verdict, succeeded)
					p.Await(reply+"-"+over.name, rig.Counts{Received: 1, Delivered: 1})
					equal(t, reply+": at the upstream", checksum(up.bodies()[i]), want)
					if reply == "hold" {
						equal(t, "the echo", checksum(o.body), want)
					}
				}
			})
		}
	})
}
