package embedded

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/internal/local"
)

var quiet = slog.New(slog.DiscardHandler)

const largeSize = shelf.MaxInline + 1000

// small returns a location whose segments fill after a few messages.
func small(on vfs.FS, dir string) location {
	return location{fs: on, dir: dir, log: quiet, minSegment: 32 << 10, maxSegment: 128 << 10}
}

// cloneOf returns the files that a killed process would leave.
func cloneOf(fs *vfs.MemFS) *vfs.MemFS {
	return fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(0, 0))})
}

// A rig is an open store, whose collector runs only when the test says so.
type rig struct {
	*local.Store
	t         *testing.T
	engine    *engine
	collector *collector
	// now is the collector's time.
	now time.Time
}

func openRig(t *testing.T, l location) *rig {
	t.Helper()
	r, err := tryOpenRig(t, l)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func tryOpenRig(t *testing.T, l location) (*rig, error) {
	e, err := l.open()
	if err != nil {
		return nil, err
	}
	e.stopBackground()
	return &rig{Store: local.New(e), t: t, engine: e, collector: newCollector(e), now: time.Now()}, nil
}

// collect runs the collector for so many steps, which are a minute apart.
func (r *rig) collect(steps int) {
	for range steps {
		r.now = r.now.Add(time.Minute)
		if err := r.collector.collect(context.Background(), r.now); err != nil {
			r.t.Error(err)
		}
	}
}

// A flowRig is one flow's shelf, which the test has acquired.
type flowRig struct {
	shelf.Shelf
	appender *shelf.Appender
	fence    shelf.Fence
	version  uint64
}

func (r *rig) flow(name string) *flowRig {
	ctx := r.t.Context()
	f := &flowRig{Shelf: expect.Must(r.Shelf(ctx, name))}
	f.appender = expect.Must(shelf.NewAppender(ctx, f.Shelf, 1<<40))
	f.fence = expect.Must(f.Acquire(ctx, 1, nil))
	_, version, err := f.State(ctx)
	f.version = expect.Must(version, err)
	return f
}

// bodyOf returns the body that the message of a serial number has.
func bodyOf(serial uint64, size int64) []byte {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(serial), byte(serial >> 8), byte(serial >> 16)}).Read(body)
	return body
}

func (f *flowRig) add(serial uint64, size int64) error {
	m := &shelf.Message{Origin: shelf.Origin{Replica: 1, Serial: serial}, Head: []byte("POST / HTTP/1.1\r\n"), Size: size}
	if size > shelf.MaxInline {
		m.Kind = shelf.Large
		return f.appender.AppendLarge(m, bytes.NewReader(bodyOf(serial, size)))
	}
	m.Body = bodyOf(serial, size)
	_, err := f.appender.Append(m)
	return err
}

func (f *flowRig) commit(c shelf.Commit) error {
	c.Fence = f.fence
	c.Version = f.version + 1
	if err := f.Commit(context.Background(), &c); err != nil {
		return err
	}
	f.version++
	return nil
}

// log returns the messages of the log.
func (f *flowRig) log() (all []shelf.Message, _ error) {
	for from := uint64(0); ; from = all[len(all)-1].Number + 1 {
		messages, err := f.Read(context.Background(), from, 1<<20)
		if err != nil || len(messages) == 0 {
			return all, err
		}
		all = append(all, messages...)
	}
}

// index returns the entries of the index.
func (f *flowRig) index() (all []shelf.Entry, _ error) {
	for from := (shelf.Slot{}); ; {
		entries, _, err := f.Due(context.Background(), from, shelf.Never, 256)
		if err != nil || len(entries) == 0 {
			return all, err
		}
		all = append(all, entries...)
		last := entries[len(entries)-1]
		from = shelf.Slot{Due: last.Due, Number: last.Message.Number + 1}
	}
}

// messages returns those of the log and those of the index.
func (f *flowRig) messages() ([]shelf.Message, error) {
	all, logErr := f.log()
	entries, indexErr := f.index()
	for _, e := range entries {
		all = append(all, e.Message)
	}
	return all, errors.Join(logErr, indexErr)
}

// verify reads a message's body. It reports whether the shelf says that it is damaged, and fails if any byte is wrong.
func (f *flowRig) verify(m *shelf.Message) (damaged bool, _ error) {
	reader, err := m.OpenBody(context.Background(), f.Bodies())
	var body []byte
	if err == nil {
		defer reader.Close()
		body, err = io.ReadAll(reader)
	}
	damaged = errors.Is(err, blob.ErrNoObject)
	switch {
	case err != nil && !damaged:
		return false, err
	case !bytes.HasPrefix(bodyOf(m.Origin.Serial, m.Size), body):
		return false, fmt.Errorf("message %d has wrong bytes", m.Number)
	case damaged == (int64(len(body)) == m.Size):
		return false, fmt.Errorf("message %d has %d bytes of %d, and the error %w", m.Number, len(body), m.Size, err)
	}
	return damaged, nil
}

// leaveLog returns the commit that frees the pages of some messages. It moves to the index those for which due gives a time.
func leaveLog(messages []shelf.Message, due func(*shelf.Message) time.Time) (c shelf.Commit) {
	for i := range messages {
		m := &messages[i]
		if m.Number == m.Page.First {
			c.Pages = append(c.Pages, m.Page)
		}
		if to := due(m); !to.IsZero() {
			c.Moves = append(c.Moves, shelf.Move{Message: m, To: to})
		} else {
			free(&c, m)
		}
	}
	return c
}

func free(c *shelf.Commit, m *shelf.Message) {
	c.Freed += m.Weight()
	if m.Kind == shelf.Large {
		c.Bodies = append(c.Bodies, m.Origin)
	}
}

func delivered(*shelf.Message) time.Time { return time.Time{} }

var nextWeek = time.Now().Add(7 * 24 * time.Hour)

// filesOf returns the contents of all files within a folder, by their paths.
func filesOf(fs vfs.FS, dir string) map[string]string {
	files := map[string]string{}
	for _, name := range expect.Must(fs.List(dir)) {
		path := fs.PathJoin(dir, name)
		if strings.HasSuffix(name, ".seg.new") {
			continue // An open store is making its spare segment.
		}
		if expect.Must(fs.Stat(path)).IsDir() {
			maps.Copy(files, filesOf(fs, path))
			continue
		}
		file := expect.Must(fs.Open(path))
		files[path] = string(expect.Must(io.ReadAll(file)))
		_ = file.Close()
	}
	return files
}

func writeFile(fs vfs.FS, path, contents string) {
	file := expect.Must(fs.Create(path, vfs.WriteCategoryUnspecified))
	expect.Must(io.WriteString(file, contents))
	expect.Must(0, file.Close())
}

func segmentBytes(l location) (total int) {
	for _, contents := range filesOf(l.fs, l.segments().Path) {
		total += len(contents)
	}
	return total
}
