package flow

import (
	"testing"

	"github.com/simdc/deviceflow/internal/upstream"
)

func TestAPoolThatNoFlowWantsIsClosedAtTheSecondLook(t *testing.T) {
	t.Parallel()
	wanted, left, picked := upstream.Address{Hosts: "a:1"}, upstream.Address{Hosts: "b:1"}, upstream.Address{Hosts: "c:1"}
	p := newPools(nil)
	defer p.close()
	_, _, _ = p.get(wanted), p.get(left), p.get(picked)
	p.prune(map[upstream.Address]bool{wanted: true})
	if len(p.all) != 3 {
		t.Fatalf("one look left %v", p.all)
	}
	p.get(picked)
	p.prune(map[upstream.Address]bool{wanted: true})
	if len(p.all) != 2 || p.all[left] != nil {
		t.Errorf("two looks left %v", p.all)
	}
}
