// Package shelftest checks that a store keeps the contracts of package shelf.
//
// Each contract has a function here, and [Run] calls them all. Each function starts parallel subtests, which go on only
// when the caller's test function has returned. By then every subtest has been given a place of its own by newPlace.
package shelftest

import (
	"testing"

	"github.com/simdc/deviceflow/shelf"
)

// A Place is where a store under test keeps its data, such as a folder. Nothing is in it at first.
type Place struct {
	// Open opens the store. The suite closes it.
	Open func() shelf.Store
	// Lasts says that what one opening stored is there for the next.
	Lasts bool
}

// Run checks a store against every contract, with a group of subtests for each.
func Run(t *testing.T, newPlace func(*testing.T) Place) {
	group := func(name string, check func(*testing.T, func(*testing.T) Place)) {
		t.Run(name, func(t *testing.T) {
			check(t, newPlace)
			t.Parallel() // This comes last, so that the group's places are made before Run returns.
		})
	}
	group("Log", Log)
	group("Progress", Progress)
	group("Keys", Keys)
	group("Bodies", Bodies)
	group("Shelves", Shelves)
	group("Records", Records)
	group("Members", Members)
	group("Blobs", Blobs)
}
