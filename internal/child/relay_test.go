//go:build unix

package child_test

import (
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/child"
)

func TestARelayIsSentASpaceAfterPartOfAnAnswer(t *testing.T) {
	// It finishes each answer only when it has been sent one more byte, and tells which.
	p, err := child.StartRelay(shell(`next() { echo "<$(dd bs=1 count=1 2>/dev/null)>"; }
		read -r q; sleep 0.2; printf part; next
		read -r q; sleep 0.2; echo log >&2; next`))
	if err != nil {
		t.Fatal(err)
	}
	defer p.Stop()
	for _, want := range []string{"part< >", "< >"} {
		if got, err := p.Ask(t.Context(), []byte("question"), time.Minute); err != nil || string(got) != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}
}
