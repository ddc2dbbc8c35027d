package match

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/simdc/deviceflow/internal/rig/expect"
)

// A watchedMessage notes whether its payload has been looked at.
type watchedMessage struct {
	Message
	read bool
}

func (m *watchedMessage) Prefix(n int) []byte {
	m.read = true
	return m.Message.Prefix(n)
}

// drawRelatives returns rules that have few forms, so that many are of one family.
func drawRelatives(t *rapid.T, carrier Carrier) (rules []Rule) {
	for range rapid.IntRange(1, 20).Draw(t, "rules") {
		match := Match{Path: rapid.SampledFrom([]string{"/a", "/a*"}).Draw(t, "path")}
		if carrier == MQTT {
			match.Topic = rapid.SampledFrom([]string{"#", "+/b"}).Draw(t, "topic")
		}
		value := rapid.SampledFrom([]string{"", "1", "2", "3", "1*"}).Draw(t, "value")
		switch rapid.IntRange(0, 3).Draw(t, "form") {
		case 0:
			match.Headers = map[string]string{"X-Group": value}
		case 1:
			match.JSON = map[string]string{"kind": value}
		case 2:
			match.Headers = map[string]string{"X-Group": rapid.SampledFrom([]string{"1", "2"}).Draw(t, "group")}
			match.JSON = map[string]string{"kind": value}
		default:
			match.TaskID = value
		}
		m := expect.Must(match.Compile())
		m.ForMessages(carrier)
		rules = append(rules, Rule{Matcher: m})
	}
	return rules
}

func TestFamiliesFindAndReadWhatASearchInOrderWould(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		carrier := rapid.SampledFrom([]Carrier{0, MQTT}).Draw(t, "carrier")
		rules := drawRelatives(t, carrier)
		table, messages := NewTable(rules), NewMessageTable(rules)
		for range 30 {
			value := rapid.SampledFrom([]string{"", "1", "2", "3", "12"})
			group := rapid.SampledFrom([][]byte{nil, {}, []byte("1"), []byte("2")}).Draw(t, "group")
			payload := fmt.Appendf(nil, `{%q: %q}`, rapid.SampledFrom([]string{"kind", "task_id"}).Draw(t, "key"), value.Draw(t, "text"))
			path := []byte(rapid.SampledFrom([]string{"/a", "/ab", "/"}).Draw(t, "path"))
			topic := []byte(rapid.SampledFrom([]string{"a", "a/b"}).Draw(t, "topic"))
			newCandidate := func() (*Candidate, *watchedMessage) {
				source := &watchedMessage{Message: Message{Payload: payload}}
				source.StreamHeader = func(name string) []byte { return map[string][]byte{"X-Group": group}[name] }
				return &Candidate{Source: source, Method: []byte("POST"), Path: path, Carrier: carrier}, source
			}

			c, inOrder := newCandidate()
			want := slices.IndexFunc(rules, func(r Rule) bool { return r.Matcher.topic.fits(topic) && r.Matcher.fits(c) })
			c, indexed := newCandidate()
			var got int
			if carrier == MQTT {
				got = messages.Find(c, topic)
			} else {
				got = table.Find(c)
			}
			if got != want || indexed.read != inOrder.read {
				t.Fatalf("got rule %d and read the payload: %v; want %d and %v", got, indexed.read, want, inOrder.read)
			}
		}
	})
}

func TestFindingARuleAllocatesNothing(t *testing.T) {
	request := expect.Must(Match{Path: "/a/*"}.Compile())
	publish := expect.Must(Match{Topic: "fleet/+/update"}.Compile())
	publish.ForMessages(MQTT)
	table, messages := NewTable([]Rule{{Matcher: request}}), NewMessageTable([]Rule{{Matcher: publish}})
	c := &Candidate{Source: new(Message), Method: []byte("POST"), Path: []byte("/a/b"), Carrier: MQTT}
	topic := []byte("fleet/7/update")
	allocations := testing.AllocsPerRun(10, func() {
		if table.Find(c) != 0 || messages.Find(c, topic) != 0 || !messages.MayFit(topic) {
			t.Error("a rule was not found")
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
