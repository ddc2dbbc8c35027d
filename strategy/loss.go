package strategy

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/simdc/deviceflow/internal/formula"
	"github.com/simdc/deviceflow/internal/strict"
)

// A Chance is how likely a message is to be lost. A file may give P alone.
type Chance struct {
	// P is a number from 0 to 1, or an expression in t. In a curve's own dropout t runs over the curve's
	// domain. Elsewhere it is in seconds: since the round closed or, without rounds, since the origin.
	P   Bound `json:"chance"`
	Per Per   `json:"per,omitempty"`
}

// Lose returns the Chance p for each message.
func Lose(p float64) *Chance { return &Chance{P: Bound(strconv.FormatFloat(p, 'g', -1, 64))} }

// Shorthand reads P alone.
func (c *Chance) Shorthand(text string) { *c = Chance{P: Bound(text)} }

// chanceFields is Chance without its methods, which encoding/json would otherwise call for ever.
type chanceFields Chance

// MarshalJSON writes P alone if that is all there is.
func (c Chance) MarshalJSON() ([]byte, error) {
	if c.Per == "" {
		return c.P.MarshalJSON()
	}
	return json.Marshal(chanceFields(c))
}

// UnmarshalJSON reads either form.
func (c *Chance) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*chanceFields)(c)) == nil {
		return nil
	}
	return c.P.UnmarshalJSON(data)
}

// loss is what a window loses: discard exactly, and each other message by chance.
type loss struct {
	chance float64
	// varying, if not nil, gives the chance as a function of t, in place of chance.
	varying *formula.Formula
	// domain is the range that t covers during the window. It is zero if t is in seconds.
	domain  formula.Interval
	per     Per // canonical
	discard amount
}

// compileLoss compiles the loss of one window. A window that gives neither a dropout nor a discard has the inherited loss.
func (s *Strategy) compileLoss(dropout *Chance, discard Amount, inherited loss) (l loss, err error) {
	if dropout == nil && discard == "" {
		return inherited, nil
	}
	l.per = PerMessage
	if discard != "" {
		if l.discard, err = parseAmount(discard); err != nil {
			return l, strict.At("discard", err)
		}
	}
	if dropout != nil {
		err = l.compileChance(*dropout, s.maxFormula)
	}
	return l, strict.At("dropout", err)
}

func (l *loss) compileChance(c Chance, maxFormula int) (err error) {
	const rule = "a chance is between 0 and 1 (0.3 loses 30%)"
	l.per, err = c.Per.canonical()
	if err != nil {
		return err
	}
	if l.chance, err = strconv.ParseFloat(string(c.P), 64); err != nil {
		if c.P == "" || c.P[len(c.P)-1] == '%' {
			return errors.New(rule)
		}
		f, err := formula.Compile(string(c.P), maxFormula)
		if err != nil {
			return err
		}
		if f.UsesT() {
			l.chance, l.varying = 0, f
			return checkSometimesValid(f, rule, func(p float64) bool { return p >= 0 && p <= 1 })
		}
		l.chance = f.At(0)
	}
	if !(l.chance >= 0 && l.chance <= 1) {
		return fmt.Errorf("%s, not %v", rule, l.chance)
	}
	return nil
}

// checkSometimesValid refuses a function of time that never has a valid value. Time has no end,
// so it samples the first two days, in steps that grow from 10 ms to 30 s.
func checkSometimesValid(f *formula.Formula, rule string, valid func(float64) bool) error {
	for t := 0.0; t < 2*24*60*60; t += max(0.01, min(t/100, 30)) {
		if y := f.At(t); valid(y) && !math.IsInf(y, 0) {
			return nil
		}
	}
	return fmt.Errorf("%s, and this is not so at any t in the first two days", rule)
}
