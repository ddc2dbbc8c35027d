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
	chance  float64
	varying *formula.Formula // in place of chance; may be nil
	domain  formula.Interval // over which varying runs in its window; zero if it is in seconds
	per     Per              // canonical
	discard amount
}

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
		if l.chance = f.At(0); f.UsesT() {
			l.chance, l.varying = 0, f
			return checkVarying(f, rule, func(p float64) bool { return p >= 0 && p <= 1 })
		}
	}
	if !(l.chance >= 0 && l.chance <= 1) {
		return fmt.Errorf("%s, not %v", rule, l.chance)
	}
	return nil
}

// checkVarying refuses a function of unbounded time that is nowhere of use. It looks at the first days.
func checkVarying(f *formula.Formula, rule string, useful func(float64) bool) error {
	for t := 0.0; t < 2*24*60*60; t += max(0.01, min(t/100, 30)) {
		if y := f.At(t); useful(y) && !math.IsInf(y, 0) {
			return nil
		}
	}
	return fmt.Errorf("%s, and this is not so at any t in the first two days", rule)
}
