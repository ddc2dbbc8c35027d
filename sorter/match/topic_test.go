package match

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/simdc/deviceflow/internal/rig/expect"
)

func TestTopicFiltersFitAsTheStandardSays(t *testing.T) {
	for filter, c := range map[string]struct{ fits, misses string }{
		"sport/tennis/#": {"sport/tennis sport/tennis/ sport/tennis/a/b", "sport sport/tennisball Sport/tennis"},
		"sport/+":        {"sport/ sport/a", "sport sport/a/b"},
		"+/+":            {"/finance a/b", "a $SYS/a"},
		"+":              {"a", "/finance $a"},
		"#":              {"a / a/b", "$SYS/a"},
		"$SYS/#":         {"$SYS $SYS/a", "SYS/a"},
		"a/b":            {"a/b", "a a/b/ a/bc"},
	} {
		compiled := expect.Must(compileTopic(filter))
		for topics, want := range map[string]bool{c.fits: true, c.misses: false} {
			for topic := range strings.FieldsSeq(topics) {
				if got := compiled.fits([]byte(topic)); got != want {
					t.Errorf("%s fits %s: got %v", filter, topic, got)
				}
			}
		}
	}
}

func TestTheIndexOfTopicsFindsTheFirstRuleThatFits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		filters := rapid.SliceOfN(rapid.StringMatching(`((a|b|\$c|\+|)/){0,3}(a|b|\+|#)`), 1, 6).Draw(t, "filters")
		topic := []byte(rapid.StringMatching(`((a|b|\$c|)/){0,3}(a|b)`).Draw(t, "topic"))
		var rules []Rule
		want := -1
		for i, filter := range filters {
			m := expect.Must(Match{Topic: filter}.Compile())
			m.ForMessages(MQTT)
			rules = append(rules, Rule{Matcher: m})
			fits := m.topic.fits(topic)
			if fits && want < 0 {
				want = i
			}
			if fits && rules[0].Matcher.Hides(m) && want != 0 {
				t.Fatalf("%s is said to hide %s", filters[0], filter)
			}
		}
		table := NewMessageTable(rules)
		got := table.Find(&Candidate{Source: new(Message), Carrier: MQTT}, topic)
		if got != want || table.MayFit(topic) != (want >= 0) {
			t.Fatalf("got rule %d, want %d", got, want)
		}
	})
}
