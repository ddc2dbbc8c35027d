package wire_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/wire"
)

// What wire does on real sockets is tested through package flow.

func lines(text ...string) wire.Lines { return wire.Lines(strings.Join(text, "\r\n") + "\r\n") }

func sample() wire.Lines {
	return lines("PUT /a?b:c HTTP/1.1", "x-a:  one ", "X-Ab: other", "X-Empty:", "X-A: two")
}

func TestLinesAreRead(t *testing.T) {
	t.Parallel()
	if method, target := sample().Request(); string(method) != "PUT" || string(target) != "/a?b:c" {
		t.Errorf("Request() = %q, %q", method, target)
	}
	for name, want := range map[string][]byte{"X-A": []byte("one"), "x-ab": []byte("other"), "X-Empty": {}, "X": nil, "PUT /a?b": nil} {
		if got := sample().Get(name); string(got) != string(want) || (got == nil) != (want == nil) {
			t.Errorf("Get(%q) = %#v, want %#v", name, got, want)
		}
	}
}

func TestLinesAreChanged(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ got, want wire.Lines }{
		{sample().Without("X-A"), lines("PUT /a?b:c HTTP/1.1", "X-Ab: other", "X-Empty:")},
		{sample().Without("X-Absent"), sample()},
		{lines("GET / HTTP/1.1").Add("A", "b").AddLength(12), lines("GET / HTTP/1.1", "A: b", "Content-Length: 12")},
		{lines("GET / HTTP/1.1").End(), lines("GET / HTTP/1.1", "")},
	} {
		if !slices.Equal(test.got, test.want) {
			t.Errorf("got %q, want %q", test.got, test.want)
		}
	}
}

func TestBudgetKeepsItsReserve(t *testing.T) {
	budget := wire.NewBudget(100, 40)
	var release func()
	exhaust := func(take func() (func(), error)) (taken int) {
		for r, err := take(); err == nil; r, err = take() {
			release = r
			taken++
		}
		return taken
	}
	busy := exhaust(func() (func(), error) { return budget.Take(1000) })
	devices := exhaust(budget.Admit)
	modest := exhaust(func() (func(), error) { return budget.Take(0) })
	if busy != 60 || devices != 20 || modest != 20 {
		t.Errorf("a busy flow got %d, devices %d, and a modest flow %d", busy, devices, modest)
	}
	release()
	release()
	if again := exhaust(func() (func(), error) { return budget.Take(0) }); again != 1 {
		t.Errorf("one release freed %d", again)
	}
}
