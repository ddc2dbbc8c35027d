package strict

import (
	"errors"
	"math/big"
	"reflect"
	"regexp"
	"strconv"
	"strings"
)

var (
	// The bounds on length keep exact arithmetic cheap.
	decimal     = regexp.MustCompile(`^[-+]?(\d[\d_]{0,40}\.?\d{0,40}|\.\d{1,40})([eE][-+]?\d{1,3})?$`)
	leadingZero = regexp.MustCompile(`^[-+]?0[\d_]+$`)

	truths = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}
)

func assignScalar(n *node, v reflect.Value) error {
	switch {
	case v.Kind() == reflect.String:
		if n.kind != scalar {
			return mismatch(n, "text")
		}
		v.SetString(n.text)
	case v.Kind() == reflect.Bool:
		truth, ok := truths[strings.ToLower(n.text)]
		if !ok {
			return mismatch(n, "true or false")
		}
		v.SetBool(truth)
	case v.CanFloat():
		return assignFloat(n, v)
	case v.CanInt(), v.CanUint():
		return assignWhole(n, v)
	default:
		return errors.New("this cannot be set from a file")
	}
	return nil
}

func assignFloat(n *node, v reflect.Value) error {
	digits, err := n.digits("a number")
	if err != nil {
		return err
	}
	x, err := strconv.ParseFloat(digits, v.Type().Bits())
	if err != nil {
		return outOfRange(n)
	}
	v.SetFloat(x)
	return nil
}

// assignWhole takes any spelling of a whole number, such as 10_000 or 1e6, and nothing it would have to round.
func assignWhole(n *node, v reflect.Value) error {
	const want = "a whole number"
	digits, err := n.digits(want)
	if err != nil {
		return err
	}
	exact, ok := new(big.Rat).SetString(digits)
	if !ok || !exact.IsInt() {
		return mismatch(n, want)
	}
	switch x := exact.Num(); {
	case v.CanInt() && x.IsInt64() && !v.OverflowInt(x.Int64()):
		v.SetInt(x.Int64())
	case v.CanUint() && x.IsUint64() && !v.OverflowUint(x.Uint64()):
		v.SetUint(x.Uint64())
	default:
		return outOfRange(n)
	}
	return nil
}

// digits returns n as a decimal number without separators.
func (n *node) digits(want string) (string, error) {
	switch {
	case !decimal.MatchString(n.text):
		return "", mismatch(n, want)
	case leadingZero.MatchString(n.text):
		return "", errorOnLine(n.line, "%v could be octal or decimal; write it without the leading zero", n)
	}
	return strings.ReplaceAll(n.text, "_", ""), nil
}

func outOfRange(n *node) error { return errorOnLine(n.line, "%v is out of range", n) }
