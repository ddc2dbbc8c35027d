package strategy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/strategy"
)

func TestCutter(t *testing.T) {
	const s = strategy.Duration(time.Second)
	all := strategy.Spec{Points: []strategy.Point{{At: strategy.After(0), Send: "100%"}}}
	for name, test := range map[string]struct {
		spec     strategy.Spec
		rule     strategy.Round
		arrivals [][2]int // second, messages
		want     string   // round[first,end)@second reason
	}{
		"by count, exactly": {all, strategy.Round{Messages: 3}, [][2]int{{1, 2}, {2, 5}},
			"0[0,3)@2 messages; 1[3,6)@2 messages"},
		"when idle": {all, strategy.Round{Idle: 5 * s}, [][2]int{{0, 1}, {4, 1}, {20, 1}},
			"0[0,2)@9 idle; 1[2,3)@25 idle"},
		"at the first of several": {all, strategy.Round{Messages: 3, Idle: 5 * s, Timeout: 6 * s}, [][2]int{{0, 1}, {4, 1}, {7, 3}},
			"0[0,2)@6 timeout; 1[2,5)@7 messages"},
		"never by itself": {all, strategy.Round{Manual: true}, [][2]int{{0, 9}}, ""},
		"batches in a cycle": {strategy.Spec{Batches: []int{2, 3}}, strategy.Round{}, [][2]int{{0, 1}, {1, 1}, {2, 2}, {3, 3}},
			"0[0,2)@1 ; 0[0,7)@3 "},
		"a part-filled batch": {strategy.Spec{Batches: []int{5, 2}, MaxWait: 10 * s}, strategy.Round{}, [][2]int{{0, 1}, {9, 1}, {11, 2}},
			"0[0,2)@10 ; 0[0,4)@11 "},
		"a round restarts the cycle": {strategy.Spec{Batches: []int{2, 9}}, strategy.Round{Messages: 3}, [][2]int{{0, 2}, {1, 3}},
			"0[0,2)@0 ; 0[0,3)@1 messages; 1[3,5)@1 "},
		"leftovers open the next round": {
			strategy.Spec{Points: []strategy.Point{{At: strategy.After(0), Send: "2"}}, Leftover: strategy.LeftoverNext},
			strategy.Round{Idle: 5 * s}, [][2]int{{0, 5}},
			"0[0,5)@5 idle; 1[2,5)@10 idle; 2[4,5)@15 idle"},
	} {
		t.Run(name, func(t *testing.T) {
			compiled, err := strategy.Compile(test.spec, 0)
			if err != nil {
				t.Fatal(err)
			}
			var cuts []string
			c := strategy.Cutter{Backlog: &strategy.Backlog{}, Strategy: compiled, Rule: test.rule, Emit: func(c strategy.Cut) {
				cuts = append(cuts, fmt.Sprintf("%d[%d,%d)@%d %s", c.Round, c.First, c.End, c.At.Unix(), c.Closed))
			}}
			for _, a := range test.arrivals {
				c.Arrive(a[1], time.Unix(int64(a[0]), 0))
			}
			c.Expire(time.Unix(1000, 0))
			if got := strings.Join(cuts, "; "); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
			if !c.Deadline().IsZero() {
				t.Errorf("a deadline is left: %v", c.Deadline())
			}
		})
	}
}
