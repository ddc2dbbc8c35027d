package agenda_test

import (
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/agenda"
)

func TestItemsComeByTimeAndThenInTheirOrder(t *testing.T) {
	var a agenda.Agenda[rune]
	for i, at := range []time.Duration{3, 1, 2, 1, 3, 0, 1} {
		a.Add(at, 'a'+rune(i))
	}
	var got []rune
	for a.Next() != agenda.Never {
		_, item := a.Take()
		got = append(got, item)
	}
	if string(got) != "fbdgcae" {
		t.Errorf("got %s", string(got))
	}
}
