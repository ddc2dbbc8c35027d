package shelf_test

import (
	"context"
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
