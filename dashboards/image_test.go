package dashboards

import (
	"strings"
	"testing"
)

func TestALongTitleIsWrappedOnlyWhereItDoesNotFit(t *testing.T) {
	const title = "The first round's messages, as the cloud received them"
	chart := Chart{Title: title, Series: []Series{{X: []float64{0, 1}, Y: []float64{1, 2}}}}
	for l, lines := range map[layout]int{wideLayout: 1, narrowLayout: 2} {
		p, err := chart.plot(l)
		if err != nil {
			t.Fatal(err)
		}
		got := strings.Split(p.Title.Text, "\n")
		if len(got) != lines || strings.Join(got, " ") != title {
			t.Errorf("at a width of %v, the title is %q", l.width, got)
		}
	}
}
