package redis_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf"
)

// addPage appends one page that has a message for each body.
func (r rig) addPage(t *testing.T, bodies ...string) {
	d := shelf.Draft{Count: len(bodies)}
	for _, body := range bodies {
		m := shelf.Message{Body: []byte(body), Size: int64(len(body))}
		d.Data = m.Encode(d.Data)
		d.Weight += m.Weight()
	}
	expect.Must(r.shelf.Append(t.Context(), &shelf.Batch{Drafts: []shelf.Draft{d}, Durable: true}))
}

// describe returns the start of each message's body, or the weight of a message that is damaged under a key.
func describe(t *testing.T, key string, messages ...shelf.Message) string {
	t.Helper()
	var texts []string
	for _, m := range messages {
		if m.Damage == nil {
			texts = append(texts, fmt.Sprintf("%.5s", m.Body))
			continue
		}
		wantError(t, m.Damage, key)
		texts = append(texts, fmt.Sprint("damaged:", m.Weight()))
	}
	return strings.Join(texts, " ")
}

// A stream's entries cannot be changed, so this writes the stream again. Its arguments are a pattern and a replacement.
const alterLog = `
local entries = redis.call('XRANGE', KEYS[1], '-', '+')
redis.call('DEL', KEYS[1])
for _, entry in ipairs(entries) do
  entry[2][2] = entry[2][2]:gsub(ARGV[1], ARGV[2], 1)
  redis.call('XADD', KEYS[1], entry[1], unpack(entry[2]))
end`

func TestOnlyTheDamagedMessagesOfTheLogFail(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	store := open(t, server.URL())
	for name, c := range map[string]struct {
		damage func(key string)
		want   string
	}{
		"flipped": {func(key string) { server.Do("eval", alterLog, "1", key, "beta", "bets") }, "alpha damaged:4 gamma delta"},
		"cut":     {func(key string) { server.Do("eval", alterLog, "1", key, "beta.*", "") }, "alpha damaged:9 damaged:0 delta"},
		"missing": {func(key string) { server.Do("xdel", key, "3-3") }, "damaged:14 damaged:0 damaged:0 delta"},
	} {
		// Pages after a large one are read without a script.
		for _, padding := range []int{0, 100 << 10} {
			flow := fmt.Sprint(name, padding)
			r, key := store.withFlow(t, flow), "deviceflow:{"+flow+"}:log"
			r.addPage(t, "alpha"+strings.Repeat(".", padding), "beta", "gamma")
			r.addPage(t, "delta")
			c.damage(key)
			want := strings.Replace(c.want, ":14", fmt.Sprint(":", 14+padding), 1)
			if got := describe(t, key, expect.Must(r.shelf.Read(t.Context(), 0, 1<<20))...); got != want {
				t.Errorf("%s: got %s, want %s", flow, got, want)
			}
		}
	}
}

func TestDamageInTheIndexIsFoundAndStaysKnown(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	r := open(t, server.URL())
	r.addPage(t, "alpha", "beta", "gamma", "delta")
	m := expect.Must(r.shelf.Read(t.Context(), 0, 1<<20))
	m[3] = shelf.Message{Number: 3, Page: m[3].Page, Size: 5, Damage: errors.New("found in the log")}
	c := &shelf.Commit{Fence: expect.Must(r.shelf.Acquire(t.Context(), 1, nil)), Version: 1}
	for i := range m {
		c.Moves = append(c.Moves, shelf.Move{Message: &m[i], To: shelf.Never})
	}
	expect.Must(0, r.shelf.Commit(t.Context(), c))

	const key = "deviceflow:{flow}:entries"
	const alter = `redis.call('HSET', KEYS[1], ARGV[1], (redis.call('HGET', KEYS[1], ARGV[1]):gsub('beta', 'bets')))`
	server.Do("eval", alter, "1", key, "m0000000000000001")
	server.Do("hdel", key, "m0000000000000002")
	entries, _, err := r.shelf.Due(t.Context(), shelf.Slot{}, shelf.Never, 9)
	m = nil
	for _, e := range expect.Must(entries, err) {
		m = append(m, e.Message)
	}
	if got, want := describe(t, key, m...), "alpha damaged:4 damaged:0 damaged:5"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
