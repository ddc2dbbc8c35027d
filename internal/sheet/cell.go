package sheet

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Text returns a cell of the present row, without spaces around it. A column that is missing, such as -1,
// is empty. The text shares memory with its whole row: clone it to keep it.
func (r *Reader) Text(column int) string {
	if column < 0 || column >= len(r.row) {
		return ""
	}
	return strings.TrimSpace(r.row[column])
}

// thousands fits 1,234, which is also a fraction wherever the comma is the decimal mark.
var thousands = regexp.MustCompile(`^[-+]?[1-9]\d{0,2},\d{3}$`)

// Number returns a cell as a finite number. Its decimal mark may be a point or a comma, but a table
// keeps to one. Thousands separators are refused, as they can be taken for either.
func (r *Reader) Number(column int) (float64, error) {
	text := r.Text(column)
	plain, mark := text, byte(0)
	if strings.Contains(text, ".") {
		mark = '.'
	} else if strings.Contains(text, ",") {
		plain, mark = strings.Replace(text, ",", ".", 1), ','
	}
	x, err := strconv.ParseFloat(plain, 64)
	onlyDigitsAndSeparators := err != nil && strings.Trim(text, "0123456789.,' \u00a0\u202f") == ""
	ambiguousComma := mark == ',' && r.decimal != ',' && thousands.MatchString(text)
	switch {
	case text == "":
		return 0, r.Errorf(column, "the cell is empty, and should be a number")
	case onlyDigitsAndSeparators, ambiguousComma:
		return 0, r.Errorf(column, "%.40q has what may be a thousands separator; write numbers as in 1234.5", text)
	case err != nil || math.IsNaN(x) || math.IsInf(x, 0):
		return 0, r.Errorf(column, "%.40q is not a number", text)
	case mark != 0 && r.decimal != 0 && mark != r.decimal:
		return 0, r.Errorf(column, "%.40q has the decimal mark %q, and earlier numbers %q; leave out thousands separators",
			text, mark, r.decimal)
	case mark != 0:
		r.decimal = mark
	}
	return x, nil
}
