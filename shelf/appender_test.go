package shelf_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/memory"
)

type panicsOnce struct {
	shelf.Shelf
	done bool
}

func (s *panicsOnce) Append(ctx context.Context, b *shelf.Batch) (shelf.Receipt, error) {
	if !s.done {
		s.done = true
		panic("a bug in the store")
	}
	return s.Shelf.Append(ctx, b)
}

// The sorter recovers from a request's panic, and that request may have been writing for others.
func TestAppendsGoOnAfterAPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &panicsOnce{Shelf: expect.Must(memory.New().Shelf(t.Context(), "flow"))}
		m := &shelf.Message{Body: []byte("x"), Size: 1}
		a := expect.Must(shelf.NewAppender(t.Context(), s, m.Weight()))
		func() {
			defer func() { _ = recover() }()
			_, err := a.Append(m)
			t.Errorf("the first append returned %v", err)
		}()
		if _, err := a.Append(m); err != nil {
			t.Error(err)
		}
	})
}

func TestSubmitCallsBackInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := expect.Must(memory.New().Shelf(t.Context(), "flow"))
		a := expect.Must(shelf.NewAppender(t.Context(), s, 0))
		results := make([]string, 3)
		for i, m := range []shelf.Message{
			{Kind: shelf.Ticket, Origin: shelf.Origin{Serial: 1}, Key: []byte("key")},
			{Kind: shelf.Ticket, Origin: shelf.Origin{Serial: 2}, Key: []byte("key")},
			{Body: []byte("x"), Size: 1},
		} {
			a.Submit(&m, func(displaced shelf.Origin, err error) { results[i] = fmt.Sprint(displaced.Serial, err) })
		}
		synctest.Wait()
		if want := []string{"0 <nil>", "1 <nil>", "0 the shelf is full"}; !slices.Equal(results, want) {
			t.Errorf("got %q, want %q", results, want)
		}
	})
}
