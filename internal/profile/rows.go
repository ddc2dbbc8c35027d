package profile

import (
	"slices"
	"strings"
	"unicode"

	"github.com/simdc/deviceflow/internal/sheet"
)

// Any text is a valid name, so a row that describes no device would be dealt to one. These labels give such rows away.
var (
	totalLabels = []string{
		"total", "totals", "subtotal", "grand total", "sum",
		"summe", "gesamt", "gesamtergebnis", "totale", "totaal", "итого", "合计", "总计", "合計",
	}
	// A profile may really have one of these names.
	summaryLabels = []string{"average", "avg", "mean", "median", "min", "max", "minimum", "maximum", "overall", "all", "count"}
)

// checkIsProfile refuses the present row if it is a total, or a second header.
func checkIsProfile(r *sheet.Reader) error {
	label, filled := labelOf(r)
	if isAmong(totalLabels, label) {
		return r.Errorf(-1, "the row %.40q looks like a total, and would be taken for a device; remove it", label)
	}
	columnNames := 0
	for at := range r.Header {
		if namesColumn(r.Text(at)) {
			columnNames++
		}
	}
	if columnNames > 1 || filled == 1 && sheet.NormalizeName(label) == r.Header[0] {
		return r.Errorf(-1, "the row looks like a header, but an earlier line has been taken for that; remove one of the two")
	}
	return nil
}

// namesColumn reports whether a cell could head one of the columns. Most cells have a digit, which no column's name has.
func namesColumn(cell string) bool {
	return !strings.ContainsFunc(cell, unicode.IsDigit) && slices.Contains(anyColumn, sheet.NormalizeName(cell))
}

// footerLabel returns the present row's label if the row looks like a summary, or like a note under the table.
func footerLabel(r *sheet.Reader) string {
	label, filled := labelOf(r)
	isNote := filled == 1 && len(r.Header) > 1 && strings.ContainsAny(label, " :")
	if isNote || isAmong(summaryLabels, label) {
		return label
	}
	return ""
}

// labelOf returns the present row's first cell that is not empty, and how many such cells it has.
func labelOf(r *sheet.Reader) (label string, filled int) {
	for at := range r.Header {
		if text := r.Text(at); text != "" {
			if filled == 0 {
				label = text
			}
			filled++
		}
	}
	return label, filled
}

// isAmong reports whether a label is one of some words, in any letter case. A colon or a bracket may follow, as in "Total (12)".
func isAmong(words []string, label string) bool {
	if end := strings.IndexAny(label, ":("); end >= 0 {
		label = label[:end]
	}
	return slices.Contains(words, strings.ToLower(strings.TrimSpace(label)))
}
