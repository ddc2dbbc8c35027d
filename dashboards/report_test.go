package dashboards_test

import (
	"encoding/base64"
	"encoding/xml"
	"errors"
	"io"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"github.com/simdc/deviceflow/dashboards"
)

func TestTablesAlignFiguresAndKeepTextAsText(t *testing.T) {
	table := dashboards.Table{Head: []string{"Name", "Time"}, Rows: [][]string{{"=1+1", "-2"}, {"é\x1b[2J", "1,200.5 ms"}, {"short"}}}
	if got, want := table.Terminal(), "Name         Time\n=1+1           -2\né [2J  1,200.5 ms\nshort\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	var text strings.Builder
	if err := table.WriteCSV(&text); err != nil || text.String() != "Name,Time\n'=1+1,-2\né [2J,\"1,200.5 ms\"\nshort,\n" {
		t.Errorf("got %q, %v", &text, err)
	}
}

func TestAReportHasNoMarkupButItsOwn(t *testing.T) {
	const hostile = `"></text><script>alert(1)</script>`
	chart := dashboards.Chart{Title: hostile, XLabel: hostile, XNames: []string{hostile, "b"}, Series: []dashboards.Series{
		{Name: hostile, X: []float64{0, 1}, Y: []float64{1, 2}, Spread: []float64{1, 1}, Style: dashboards.Columns}, {Name: "empty"},
	}}
	var page strings.Builder
	err := dashboards.Report{
		Title: hostile, Subtitle: hostile, Figures: []dashboards.Figure{{Label: hostile, Value: hostile}},
		Outcome: dashboards.Outcome{Line: hostile}, Remarks: []string{hostile},
		Sections: []dashboards.Section{{Title: hostile, Note: hostile, Charts: []dashboards.Chart{chart},
			Tables: []dashboards.Table{{Title: hostile, Head: []string{hostile}, Rows: [][]string{{hostile}}}}}},
	}.WriteHTML(&page)
	if err != nil {
		t.Fatal(err)
	}
	document, _ := html.Parse(strings.NewReader(page.String()))
	var texts, images int
	for node := range document.Descendants() {
		switch node.Data {
		case "script":
			t.Fatalf("the page has a script:\n%s", &page)
		case hostile:
			texts++
		case "img", "source":
			images++
			_, encoded, _ := strings.Cut(node.Attr[1].Val, "data:image/svg+xml;base64,")
			wantPlainSVG(t, base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
		}
	}
	if texts != 12 || images != 2 {
		t.Errorf("the page shows the text %d times, and has %d images", texts, images)
	}
}

func wantPlainSVG(t *testing.T, svg io.Reader) {
	t.Helper()
	for tokens, n := xml.NewDecoder(svg), 0; ; n++ {
		token, err := tokens.Token()
		if errors.Is(err, io.EOF) && n > 0 {
			return
		}
		if element, _ := token.(xml.StartElement); err != nil || element.Name.Local == "script" {
			t.Fatalf("the chart has %v (error: %v)", token, err)
		}
	}
}
