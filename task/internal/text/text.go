// Package text writes numbers for people, in the same way in a task's log, its summary and its report.
package text

import (
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/simdc/deviceflow/sim/aggregator"
)

// Count writes a whole number with commas between its thousands.
func Count[T int | uint64](n T) string { return humanize.Comma(int64(n)) }

// Decimal writes a number with the given number of decimals, or with an exponent if it is as large as a diverged loss.
// It writes NaN, a missing value, as a dash.
func Decimal(value float64, decimals int) string {
	if math.IsNaN(value) {
		return "-"
	}
	if math.Abs(value) >= 1e10 {
		return strconv.FormatFloat(value, 'e', 2, 64)
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

// OrNaN returns *value, or NaN if value is nil.
func OrNaN(value *float64) float64 {
	if value == nil {
		return math.NaN()
	}
	return *value
}

// ScoreSuffix describes a model's score as the last clause of a line. It is empty if the model was not scored.
func ScoreSuffix(s aggregator.Score) string {
	var clauses []string
	for _, name := range s.Names() {
		value, _ := s.Get(name)
		if name == "auc" {
			name = "AUC"
		}
		clauses = append(clauses, name+" "+Decimal(value, 4))
	}
	if len(clauses) == 0 {
		return ""
	}
	return "; " + strings.Join(clauses, ", ")
}
