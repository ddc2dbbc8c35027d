package runner

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sim/fleet"
)

func TestBodiesPastTheBudgetComeBackFromBlobs(t *testing.T) {
	dir := t.TempDir()
	s := expect.Must(openBodyStore(dir, 100_000))
	defer s.close()
	random := rand.New(rand.NewPCG(1, 1))
	for _, shuffled := range []bool{true, false, false} {
		messages := make([]shelf.Message, 300)
		bodies := make([][]byte, len(messages))
		for i := range messages {
			size := 1 + random.IntN(maxInlineBody/2)
			if i%2 == 1 {
				size *= 150
			}
			bodies[i] = bytes.Repeat([]byte{byte(i), byte(random.Uint32())}, size)
			if err := s.attach(t.Context(), &messages[i], &fleet.Message{Body: bodies[i]}); err != nil || s.inlineBytes > s.budget {
				t.Fatalf("%d bytes are in memory: %v", s.inlineBytes, err)
			}
		}
		if messages[0].Kind != shelf.Inline || len(s.blobStarts) < 2 {
			t.Fatalf("the first message is of kind %d, and there are %d blobs", messages[0].Kind, len(s.blobStarts))
		}

		order := random.Perm(len(messages))
		if !shuffled {
			slices.Sort(order)
		}
		for _, i := range order {
			if got, err := s.read(t.Context(), &messages[i]); err != nil || !bytes.Equal(got, bodies[i]) {
				t.Fatalf("got %d bytes for %d: %v", len(got), len(bodies[i]), err)
			}
			if shuffled {
				s.discard(&messages[i])
			}
		}
		if !shuffled {
			if err := s.clear(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		if left := expect.Must(os.ReadDir(dir)); len(left) > 0 || s.inlineBytes+len(s.unstored) > 0 {
			t.Fatalf("the blobs %v are left, and %d bytes in memory", left, s.inlineBytes+len(s.unstored))
		}
	}
}
