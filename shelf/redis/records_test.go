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

// A setChecker changes a set through one store, and checks what another reads of it.
type setChecker struct {
	*testing.T
	writer, reader rig
	want           map[string][]byte
	revision       uint64
}

func (c *setChecker) swap(changes map[string][]byte) {
	expect.Must(0, c.writer.Swap(c.Context(), "set", c.revision, changes))
	maps.Copy(c.want, changes)
	maps.DeleteFunc(c.want, func(_ string, value []byte) bool { return value == nil })
	c.revision++
}

func (c *setChecker) fill(value string) {
	changes := map[string][]byte{}
	for i := range 400 {
		changes[fmt.Sprint("\xff:", i)] = []byte(value)
	}
	c.swap(changes)
}

func (c *setChecker) check() {
	c.Helper()
	got, revision, err := c.reader.Records(c.Context(), "set", 0)
	if err != nil || revision != c.revision || !reflect.DeepEqual(got, c.want) {
		c.Fatalf("revision %d of %d has %d records of %d, or other values (error: %v)",
			revision, c.revision, len(got), len(c.want), err)
	}
	clear(got) // The map belongs to the caller, so this must not harm the store's copy.
}

func TestALargeSetIsReadByItsChanges(t *testing.T) {
	t.Parallel()
	server, random := redisrig.Start(t), rand.New(rand.NewPCG(1, 1))
	c := &setChecker{T: t, writer: open(t, server.URL()), reader: open(t, server.URL()), want: map[string][]byte{}}
	change := func(times int) {
		for range times {
			values := [][]byte{nil, {}, fmt.Append(nil, c.revision)}
			value := values[random.IntN(len(values))]
			c.swap(map[string][]byte{fmt.Sprint("\xff:", random.IntN(500)): value})
		}
	}
	c.fill("first")
	c.check()
	server.Do("config", "resetstat")
	for range 50 {
		change(1 + random.IntN(5))
		c.check()
	}
	if stats := server.Do("info", "commandstats"); strings.Contains(stats, "hgetall") || !strings.Contains(stats, "hget") {
		t.Errorf("the whole set was read: %s", stats)
	}

	change(1100) // more swaps than Redis keeps summaries of
	c.check()
	c.fill("too many changes for a summary")
	change(1)
	c.check()

	// After lost writes, the revision that the reader knows is made again, of other records.
	server.Do("del", "deviceflow:records:set")
	c.want, c.revision = map[string][]byte{}, 0
	c.fill("kept")
	c.check()
	server.Do("del", "deviceflow:records:set")
	c.want, c.revision = map[string][]byte{}, 0
	c.fill("other")
	change(1)
	c.check()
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
