package units

import "strconv"

// Significant rounds x to so many significant digits.
func Significant(x float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', digits, 64), 64) // It reads whatever FormatFloat writes.
	return rounded
}
