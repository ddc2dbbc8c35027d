package match

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/simdc/deviceflow/internal/rig/expect"
)

func TestFirstHiddenAgreesWithComparingEachPair(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var matchers []*Matcher
		for range 30 {
			m := expect.Must(Match{
				Path:   rapid.SampledFrom([]string{"/a", "/a*", "/ab", "/ab*", ""}).Draw(t, "path"),
				Topic:  rapid.SampledFrom([]string{"a/b", "b/a", "a/+", "+/b", "a/#", "#"}).Draw(t, "topic"),
				JSON:   rapid.SampledFrom([]map[string]string{{"a": "1"}, {"a": "1*"}, {"a": "1", "b": "2"}, nil}).Draw(t, "json"),
				TaskID: rapid.SampledFrom([]string{"1", "2", ""}).Draw(t, "task"),
			}.Compile())
			m.ForMessages(MQTT)
			want := -1
			if HiddenBy(matchers, m) >= 0 {
				want = len(matchers)
			}
			matchers = append(matchers, m)
			if got := FirstHidden(matchers); got != want {
				t.Fatalf("the first hidden of %v is %d, want %d", matchers, got, want)
			}
			if want >= 0 {
				matchers[want] = nil
			}
		}
	})
}
