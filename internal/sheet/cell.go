package sheet

import "strings"

// Text returns a cell of the present row, without spaces around it. A column that is missing, such as -1,
// is empty. The text shares memory with its whole row: clone it to keep it.
func (r *Reader) Text(column int) string {
	if column < 0 || column >= len(r.row) {
		return ""
	}
	return strings.TrimSpace(r.row[column])
}

// Number returns a cell as a finite number, as Numbers reads it. If that leaves a column in doubt, Err says so after the last row.
func (r *Reader) Number(column int) (float64, error) {
	if r.numbers == nil {
		r.numbers = make([]Numbers, len(r.Header))
	}
	numbers := new(Numbers)
	if column >= 0 {
		numbers = &r.numbers[column]
	}
	x, err := numbers.Parse(r.Text(column))
	if err != nil {
		return 0, r.Errorf(column, "%w", err)
	}
	return x, nil
}

// checkNumbers returns an error if a column that Number has read may have had thousands separators.
func (r *Reader) checkNumbers() error {
	for i := range r.numbers {
		r.numbers[i].Wary = r.MayGroupByPoints()
		if err := r.numbers[i].Check(); err != nil {
			return &Error{File: r.name, Column: r.Header[i], Err: err}
		}
	}
	return nil
}

// MayGroupByPoints reports whether the table's separator suggests a country where 1.500 is fifteen hundred.
func (r *Reader) MayGroupByPoints() bool { return r.csv.Comma == ';' }
