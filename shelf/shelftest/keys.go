package shelftest

import (
	"testing"

	"github.com/simdc/deviceflow/shelf"
)

// Keys checks that a store's shelves keep the contract of [shelf.Keys].
func Keys(t *testing.T, newPlace func(*testing.T) Place) {
	run(t, newPlace, "a key changes its owner", testKeyChangesOwner)
	run(t, newPlace, "one key twice in a batch", testKeyTwiceInABatch)
}

func testKeyChangesOwner(f *fixture) {
	first := f.ticket(alice, "k")
	other := f.ticket(bob, "other")
	retry := f.ticket(bob, "k")
	f.equal("displaced by a new key", f.add(first), shelf.Origin{})
	f.equal("displaced by another key", f.add(other), shelf.Origin{})
	f.equal("displaced by the retry", f.add(retry), first.Origin)
	tickets := f.read(0)
	f.equal("numbers", numbers(tickets), []uint64{0, 1})

	claim := func(m *shelf.Message, expected shelf.Origin) shelf.Origin {
		owner, err := f.shelf.ClaimKey(f.Context(), m, expected)
		f.ok(err)
		return owner
	}
	f.equal("owner of the first key", claim(&tickets[0], first.Origin), retry.Origin)
	third := f.ticket(alice, "k")
	f.equal("displaced while the key still lives", f.add(third), retry.Origin)
	f.equal("owner of the first key, as expected", claim(&tickets[0], third.Origin), third.Origin)
	f.equal("owner of the second key", claim(&tickets[1], other.Origin), other.Origin)

	// The key is free again, and claiming it once more by its old ticket must not touch its new owner.
	again := f.ticket(alice, "k")
	f.equal("displaced after the key's life", f.add(again), shelf.Origin{})
	f.equal("owner by a ticket already claimed", claim(&tickets[0], again.Origin), again.Origin)
	f.equal("displaced from the new number", f.add(f.ticket(bob, "k")), again.Origin)
	f.equal("received", f.tail().Next, uint64(3))
}

func testKeyTwiceInABatch(f *fixture) {
	a, b := f.ticket(alice, "k"), f.ticket(alice, "k")
	plain := f.message("after")
	receipt, err := f.shelf.Append(f.Context(), &shelf.Batch{Drafts: []shelf.Draft{
		{Data: a.Encode(nil), Count: 1, Key: "k", Ticket: a.Origin},
		{Data: b.Encode(nil), Count: 1, Key: "k", Ticket: b.Origin},
		{Data: plain.Encode(nil), Count: 1, Weight: plain.Weight()},
	}})
	f.ok(err)
	f.equal("receipt", receipt, shelf.Receipt{
		Tail:      shelf.Tail{Next: 2, Bytes: plain.Weight()},
		Displaced: map[shelf.Origin]shelf.Origin{b.Origin: a.Origin},
	})
	f.equal("the message behind them", string(f.read(1)[0].Body), "after")
}
