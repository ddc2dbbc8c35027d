package redis_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf"
)

// A ledger changes a set through one store, and checks what another reads of it.
type ledger struct {
	*testing.T
	writer, reader rig
	want           map[string][]byte
	revision       uint64
}

func (l *ledger) swap(changes map[string][]byte) {
	expect.Must(0, l.writer.Swap(l.Context(), "set", l.revision, changes))
	maps.Copy(l.want, changes)
	maps.DeleteFunc(l.want, func(_ string, value []byte) bool { return value == nil })
	l.revision++
}

func (l *ledger) fill(value string) {
	changes := map[string][]byte{}
	for i := range 400 {
		changes[fmt.Sprint("\xff:", i)] = []byte(value)
	}
	l.swap(changes)
}

func (l *ledger) check() {
	l.Helper()
	got, revision, err := l.reader.Records(l.Context(), "set", 0)
	if err != nil || revision != l.revision || !reflect.DeepEqual(got, l.want) {
		l.Fatalf("revision %d of %d has %d records of %d, or other values (error: %v)", revision, l.revision, len(got), len(l.want), err)
	}
	clear(got) // it is the caller's
}

func TestALargeSetIsReadByItsChanges(t *testing.T) {
	t.Parallel()
	server, random := redisrig.Start(t), rand.New(rand.NewPCG(1, 1))
	l := &ledger{T: t, writer: open(t, server.URL()), reader: open(t, server.URL()), want: map[string][]byte{}}
	change := func(times int) {
		for range times {
			value := [][]byte{nil, {}, fmt.Append(nil, l.revision)}[random.IntN(3)]
			l.swap(map[string][]byte{fmt.Sprint("\xff:", random.IntN(500)): value})
		}
	}
	l.fill("first")
	l.check()
	server.Do("config", "resetstat")
	for range 50 {
		change(1 + random.IntN(5))
		l.check()
	}
	if stats := server.Do("info", "commandstats"); strings.Contains(stats, "hgetall") || !strings.Contains(stats, "hget") {
		t.Errorf("the whole set was read: %s", stats)
	}

	change(1100) // more than are noted
	l.check()
	l.fill("too many to note")
	change(1)
	l.check()

	// After lost writes, the revision that the reader knows is made again, of other records.
	server.Do("del", "deviceflow:records:set")
	l.want, l.revision = map[string][]byte{}, 0
	l.fill("kept")
	l.check()
	server.Do("del", "deviceflow:records:set")
	l.want, l.revision = map[string][]byte{}, 0
	l.fill("other")
	change(1)
	l.check()
}

// A failover loses a swap, and another proxy makes the same revision of other records.
func TestARevisionThatIsMadeTwiceIsNoticed(t *testing.T) {
	t.Parallel()
	server, ctx := redisrig.Start(t), t.Context()
	writer, reader, other := open(t, server.URL()), open(t, server.URL()), open(t, server.URL())
	expect.Must(0, writer.Swap(ctx, "set", 0, map[string][]byte{"a": []byte("lost")}))
	if _, revision, err := reader.Records(ctx, "set", 0); revision != 1 {
		t.Fatalf("the revision is %d (error: %v)", revision, err)
	}
	server.Do("del", "deviceflow:records:set")
	expect.Must(0, other.Swap(ctx, "set", 0, map[string][]byte{"a": []byte("kept")}))

	if err := writer.Swap(ctx, "set", 1, map[string][]byte{"b": {}}); !errors.Is(err, shelf.ErrStale) {
		t.Errorf("a swap that builds on the lost records gave %v", err)
	}
	for _, store := range []rig{writer, reader, reader} { // A caller may fail to use an answer, and ask again.
		records, revision, err := store.Records(ctx, "set", 1)
		if string(records["a"]) != "kept" || revision != 1 {
			t.Errorf("revision %d is %s (error: %v)", revision, records, err)
		}
	}
	expect.Must(0, writer.Swap(ctx, "set", 1, map[string][]byte{"b": {}}))
	if records, _, err := writer.Records(ctx, "set", 2); records != nil || err != nil {
		t.Errorf("an unchanged set gave %s, %v", records, err)
	}
}
