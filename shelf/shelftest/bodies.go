package shelftest

import (
	"bytes"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"testing"
	"testing/iotest"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/blob/blobtest"
)

// Bodies checks how a store's shelves keep the bodies of large messages.
func Bodies(t *testing.T, newPlace func(*testing.T) Place) {
	run(t, newPlace, "they are a blob store", testBodiesAsBlobStore)
	run(t, newPlace, "a body stays from its append until its commit", testLargeBodies)
	run(t, newPlace, "a body that went with its flow is never acknowledged", testBodyOfRemovedFlow)
}

// A readerFunc is an io.Reader that calls the function.
type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func testBodyOfRemovedFlow(f *fixture) {
	half := make([]byte, 3<<20)
	removeAndMakeAgain := readerFunc(func([]byte) (int, error) {
		f.ok(f.store.Remove(f.Context(), f.flow, 0))
		_, err := f.store.Shelf(f.Context(), f.flow)
		f.ok(err)
		return 0, io.EOF
	})
	m := f.message("")
	m.Kind = shelf.Large
	err := f.appender.AppendLarge(m, io.MultiReader(bytes.NewReader(half), removeAndMakeAgain, bytes.NewReader(half)))
	if err == nil { // A store may also keep the whole body for the new flow.
		f.equal("size of the acknowledged body", len(f.body(&f.read(0)[0])), 2*len(half))
		return
	}
	f.equal("tail", f.tail(), shelf.Tail{})
	_, err = m.OpenBody(f.Context(), f.shelf.Bodies())
	f.fails(err, blob.ErrNoObject)
}

func testLargeBodies(f *fixture) {
	body := make([]byte, 5<<20+17)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(body)
	large := func() *shelf.Message {
		m := f.message("")
		m.Kind = shelf.Large
		return m
	}
	gone := func(m *shelf.Message) {
		f.Helper()
		_, err := m.OpenBody(f.Context(), f.shelf.Bodies())
		f.fails(err, blob.ErrNoObject)
	}

	broken, cut := large(), errors.New("the device left")
	f.fails(f.appender.AppendLarge(broken, io.MultiReader(bytes.NewReader(body), iotest.ErrReader(cut))), cut)
	gone(broken)
	f.appender.SetLimit(1 << 20)
	tooLarge := large()
	f.fails(f.appender.AppendLarge(tooLarge, bytes.NewReader(body)), shelf.ErrFull)
	gone(tooLarge)
	f.equal("tail after two refusals", f.tail(), shelf.Tail{})

	f.appender.SetLimit(math.MaxInt64)
	f.ok(f.appender.AppendLarge(large(), iotest.HalfReader(bytes.NewReader(body))))
	m := &f.read(0)[0]
	f.equal("size", m.Size, int64(len(body)))
	f.equal("the body is the same", bytes.Equal(f.body(m), body), true)

	f.commit(shelf.Commit{Pages: []shelf.Page{m.Page}, Bodies: []shelf.Origin{m.Origin}, Freed: m.Weight(), Floor: 1})
	gone(m)
	f.equal("tail", f.tail(), shelf.Tail{Next: 1})
}

func testBodiesAsBlobStore(f *fixture) { blobtest.Run(f.T, f.shelf.Bodies()) }

func (f *fixture) body(m *shelf.Message) []byte {
	f.Helper()
	r, err := m.OpenBody(f.Context(), f.shelf.Bodies())
	f.ok(err)
	defer r.Close()
	data, err := io.ReadAll(r)
	f.ok(err)
	return data
}
