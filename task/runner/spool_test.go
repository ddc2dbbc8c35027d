package runner

import (
	"bytes"
	"math/rand/v2"
	"path/filepath"
	"testing"
)

func TestASpoolGivesBackWhatItSpilled(t *testing.T) {
	l, random := &spool{path: filepath.Join(t.TempDir(), "bodies"), room: 100_000}, rand.New(rand.NewPCG(1, 1))
	defer l.close()
	for _, shuffled := range []bool{true, false, false} {
		var tickets []ticket
		bodies := map[ticket][]byte{}
		for i := range 300 {
			body := bytes.Repeat([]byte{byte(i), byte(random.Uint32())}, 1+random.IntN(10_000))
			number, err := l.put(body)
			tickets = append(tickets, number)
			if bodies[number] = body; err != nil || l.used > l.room {
				t.Fatalf("%d bytes are in memory: %v", l.used, err)
			}
		}
		if shuffled {
			random.Shuffle(len(tickets), func(i, j int) { tickets[i], tickets[j] = tickets[j], tickets[i] })
		}
		for _, number := range tickets {
			want := bodies[number]
			if got, err := l.get(number[:]); err != nil || !bytes.Equal(got, want) || len(bodies) != 300 || l.written == 0 {
				t.Fatalf("got %d bytes for %d: %v", len(got), len(want), err)
			}
		}
		l.clear()
	}
}
