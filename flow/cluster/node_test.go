package cluster_test

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simdc/deviceflow/flow/cluster"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/memory"
)

// sharedStore is a store in memory that passes for one on a server.
type sharedStore struct{ shelf.Store }

func (sharedStore) Audit(context.Context) error { return nil }
func (sharedStore) CheckDurable() error         { return nil }

func join(t *testing.T, store shelf.Store, onLapse func()) *cluster.Node {
	node := cluster.NewNode(store, slog.New(slog.DiscardHandler), onLapse)
	expect.Must(0, node.Join(t.Context()))
	return node
}

func TestOnlyTheNamesOfAMemberThatLeavesMove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := sharedStore{memory.New()}
		a, b, c := join(t, store, nil), join(t, store, nil), join(t, store, nil)
		expect.Must(a.Renew(t.Context()))
		before := a.Lease()

		expect.Must(0, b.Leave(t.Context()))
		if changed := expect.Must(a.Renew(t.Context())); !changed || !slices.Equal(a.Others(), []shelf.ReplicaID{c.Self()}) {
			t.Fatalf("after one of three left: changed is %v, and the others are %v", changed, a.Others())
		}
		for i := range 100 {
			name := strconv.Itoa(i)
			was, now := before.Owner(name), a.Lease().Owner(name)
			if was != c.Lease().Owner(name) {
				t.Errorf("two members disagree on the owner of %s", name)
			}
			if moved := was != now; moved != (was == b.Self()) {
				t.Errorf("%s went from %v to %v, when %v left", name, was, now, b.Self())
			}
		}
	})
}

func TestALapseBeginsANewTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, lapses := sharedStore{memory.New()}, 0
		frozen, other := join(t, store, func() { lapses++ }), join(t, store, func() {})
		term, seenAt := frozen.Lease().Term, store.Now()

		time.Sleep(cluster.LeaseTime)
		expect.Must(other.Renew(t.Context()))
		if frozen.Leased() || !other.Gone(frozen.Self(), seenAt) {
			t.Fatal("a silent replica is still a member")
		}
		if other.Gone(frozen.Self(), store.Now()) {
			t.Error("a replica that ran after the members were listed counts as gone")
		}
		expect.Must(frozen.Renew(t.Context()))
		if lease := frozen.Lease(); lapses != 1 || lease.Holds(term) || !lease.Holds(term+1) {
			t.Errorf("after %d lapses, the term went from %d to %d", lapses, term, lease.Term)
		}
	})
}
