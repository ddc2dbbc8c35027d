package sheet

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// ErrThousands is part of the errors that knowing the decimal mark would settle.
var ErrThousands = errors.New("may have a thousands separator")

// Numbers reads the numbers of one column. Their decimal mark may be a point or a comma, but a column keeps to one.
// A cell such as 1.500 has two readings. It is taken for a fraction, and Check says whether the other cells bore that out.
type Numbers struct {
	// Mark is the decimal mark, if the user has given it. Only then are thousands separators read.
	Mark byte
	// Wary is for a column in which 1.500 is in doubt even if all its cells have three decimals.
	Wary bool

	// seen is the decimal mark so far, or zero. It is proven once a cell could not have been grouping thousands with it.
	seen   byte
	proven bool
	// doubtful is the first cell with two readings, and whole is set once a cell has had no mark.
	doubtful string
	whole    bool
}

const groupSeparators = ".,' \u00a0\u202f"

// grouped fits a whole number whose digits are in groups.
var grouped = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}([` + groupSeparators + `]\d{2,3})*[` + groupSeparators + `]\d{3}$`)

// MayBeGrouped reports whether text may be a whole number with thousands separators.
func MayBeGrouped(text string) bool { return grouped.MatchString(text) }

// Parse returns a cell as a finite number.
func (n *Numbers) Parse(text string) (float64, error) {
	if text == "" {
		return 0, errors.New("the cell is empty, and should be a number")
	}
	plain := text
	if n.Mark != 0 {
		plain = n.ungroup(text)
	}
	var mark byte
	if i := strings.IndexAny(plain, ".,"); i >= 0 {
		mark = plain[i]
	}
	if mark == ',' {
		plain = strings.Replace(plain, ",", ".", 1)
	}
	x, err := strconv.ParseFloat(plain, 64)
	switch {
	case err != nil && n.Mark == 0 && strings.Trim(text, "0123456789"+groupSeparators) == "":
		return 0, errThousands(text)
	case err != nil || math.IsNaN(x) || math.IsInf(x, 0):
		return 0, fmt.Errorf("%.40q is not a number", text)
	case mark == 0:
		n.whole = true
	case n.Mark != 0 && mark != n.Mark:
		return 0, fmt.Errorf("%.40q is not a number with the decimal mark %q", text, n.Mark)
	case n.seen != 0 && mark != n.seen:
		return 0, fmt.Errorf("%.40q has the decimal mark %q, and earlier numbers %q, so one %w", text, mark, n.seen, ErrThousands)
	case n.proven:
	case n.Mark != 0 || !MayBeGrouped(text):
		n.seen, n.proven = mark, true
	case n.doubtful == "":
		n.seen, n.doubtful = mark, strings.Clone(text)
	}
	return x, nil
}

// ungroup takes the thousands separators out of a number whose decimal mark is known.
func (n *Numbers) ungroup(text string) string {
	whole, _, _ := strings.Cut(text, string(n.Mark))
	if !strings.ContainsAny(whole, groupSeparators) || !MayBeGrouped(whole) {
		return text
	}
	groups := strings.FieldsFunc(whole, func(r rune) bool { return strings.ContainsRune(groupSeparators, r) })
	return strings.Join(groups, "") + text[len(whole):]
}

// Check returns an error if the column as a whole leaves a cell with two readings. Call it after the last cell.
func (n *Numbers) Check() error {
	// A program that prints three decimals prints them in every cell, and with a point.
	fixedDecimals := n.seen == '.' && !n.whole && !n.Wary
	if n.doubtful == "" || n.proven || fixedDecimals {
		return nil
	}
	return errThousands(n.doubtful)
}

func errThousands(text string) error {
	return fmt.Errorf("%.40q %w; write numbers as in 1500 or 1.5", text, ErrThousands)
}

// IsNumeric reports whether a cell is a number in any country's spelling, with or without a unit.
func IsNumeric(text string) bool { return numeric.MatchString(text) }

var numeric = regexp.MustCompile(
	`^[-+]?(?:(?:\d+|\d{1,3}(?:[` + groupSeparators + `]\d{3})+)(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?(?:\pZ?[\pL%/][\pL/ ]{0,20})?$`)
