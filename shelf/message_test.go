package shelf_test

import (
	"strings"
	"testing"

	"github.com/simdc/deviceflow/shelf"
)

const (
	fixed  = "\x00\x00" + "\x00\x00\x00\x00\x00\x00\x01\x02" + "\xac\x02" + "\x02"
	fields = "\x01k" + "\x01d" + "\x11POST / HTTP/1.1\r\n" + "\x02hi"
	// These are one message in each format. They must decode for ever.
	format1 = "\x01" + fixed + fields
	stored  = "\x02" + fixed + "\x07" + fields
)

func TestStoredForm(t *testing.T) {
	for form, connection := range map[string]uint64{format1: 0, stored: 7} {
		m := shelf.Message{Connection: 99}
		rest, err := m.Decode([]byte(form + "next"))
		if err != nil || string(rest) != "next" {
			t.Fatalf("Decode left %q, %v", rest, err)
		}
		texts := string(m.Key) + string(m.Device) + string(m.Body)
		if m.Origin != (shelf.Origin{Replica: 0x102, Serial: 300}) || texts != "kdhi" || m.Size != 2 || m.Connection != connection {
			t.Errorf("decoded %+v", m)
		}
		m.Connection = 7
		if again := m.Encode(nil); string(again) != stored {
			t.Errorf("encoded as %q", again)
		}
	}
}

func TestDamageIsAnError(t *testing.T) {
	for n := range len(stored) {
		if _, err := new(shelf.Message).Decode([]byte(stored[:n])); err == nil {
			t.Errorf("the first %d bytes decoded", n)
		}
	}
	if _, err := new(shelf.Message).Decode([]byte("\x03" + stored[1:])); err == nil || !strings.Contains(err.Error(), "format 3") {
		t.Errorf("a later format gave %v", err)
	}
}

func TestIDs(t *testing.T) {
	id := func(flow, key string, serial uint64) string {
		m := shelf.Message{Key: []byte(key), Origin: shelf.Origin{Replica: 1, Serial: serial}}
		return string(m.AppendID(nil, flow))
	}
	if id("a", "k", 1) != id("a", "k", 2) {
		t.Error("one key gave two ids")
	}
	seen := map[string]bool{}
	for _, got := range []string{id("a", "", 1), id("a", "", 2), id("a", "k", 1), id("b", "k", 1), id("a", "bk", 1), id("ab", "k", 1)} {
		if len(got) != 32 || seen[got] {
			t.Errorf("id %q is repeated, or not 32 digits", got)
		}
		seen[got] = true
	}
}
