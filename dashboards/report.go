package dashboards

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"strings"
)

// A Report is one HTML page that stands alone: it loads nothing, and has no script. All its text is escaped.
type Report struct {
	Title, Subtitle string
	// Outcome opens the report. Only a page that describes no run leaves it out.
	Outcome Outcome
	// Remarks stand beneath the outcome, a paragraph each.
	Remarks  []string
	Figures  []Figure
	Sections []Section
}

// A Figure is one headline number.
type Figure struct{ Label, Value string }

// A Section has a note, then its charts, then its tables. Any part may be empty.
type Section struct {
	Title, Note string
	Charts      []Chart
	Tables      []Table
}

//go:embed report.html
var reportSource string

var reportPage = template.Must(template.New("report").Funcs(template.FuncMap{
	"figures": Table.figureColumns,
	"cells":   func(t Table) [][]string { return t.convertCells(plain) },
	"flagged": func(t Table, line, column int) bool { return t.Flagged[Cell{line - 1, column}] }, // line 0 is the head
	"wide":    func(c Chart) (template.URL, error) { return imageURL[template.URL](c, wideLayout) },
	"narrow":  func(c Chart) (template.Srcset, error) { return imageURL[template.Srcset](c, narrowLayout) },
}).Parse(reportSource))

// ReportStyleHash returns what a content security policy needs in order to allow a report's style.
func ReportStyleHash() string {
	_, style, _ := strings.Cut(reportSource, "<style>")
	style, _, _ = strings.Cut(style, "</style>")
	sum := sha256.Sum256([]byte(style))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}

// imageURL embeds a chart as an image, where nothing in it can act on the page.
func imageURL[T ~string](c Chart, l layout) (T, error) {
	var svg bytes.Buffer
	err := c.writeImage(&svg, "svg", l)
	return T("data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString(svg.Bytes())), err
}

// WriteHTML writes the page.
func (r Report) WriteHTML(w io.Writer) error { return reportPage.Execute(w, r) }
