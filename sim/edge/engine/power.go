package engine

import (
	"errors"
	"fmt"
	"math"

	"github.com/simdc/deviceflow/internal/formula"
	"github.com/simdc/deviceflow/internal/strict"
)

// MaxExpression limits the bytes of an expression in a scenario.
const MaxExpression = 4 << 10

// Power gives a machine's watts by its utilisation, in one of three ways.
type Power struct {
	// Idle and Busy are the ends of a straight line.
	Idle float64 `json:"idle,omitempty"`
	Busy float64 `json:"busy,omitempty"`
	// Table holds evenly spaced points from idle to full, as SPECpower publishes them. The nearest is taken.
	Table []float64 `json:"table,omitempty"`
	// F is an expression in u, which runs from 0 to 1.
	F string `json:"f,omitempty"`
}

// What machines draw when a scenario does not say: the figures of iFogSim's examples.
var (
	DevicePower = Power{Idle: 82.44, Busy: 87.53}
	EdgePower   = Power{Idle: 83.4333, Busy: 107.339}
	CloudPower  = Power{Idle: 1332, Busy: 1648}
)

// compile checks p, and returns the watts as a function of the utilisation u.
func (p Power) compile(defaultPower Power) (func(u float64) float64, error) {
	hasLine := p.Idle != 0 || p.Busy != 0
	hasTable := p.Table != nil
	hasFormula := p.F != ""
	switch {
	case hasLine && hasTable, hasLine && hasFormula, hasTable && hasFormula:
		return nil, errors.New("give only one of idle and busy, table, or f")
	case hasTable:
		return p.compileTable()
	case hasFormula:
		watts, err := p.compileFormula()
		return watts, strict.At("f", err)
	case hasLine:
		return p.compileLine()
	default:
		return defaultPower.compileLine()
	}
}

func (p Power) compileLine() (func(u float64) float64, error) {
	if p.Busy < p.Idle {
		return nil, strict.Errorf("busy", "%g W is less than the %g W of idle", p.Busy, p.Idle)
	}
	if err := strict.FirstError(CheckNotNegative("idle", p.Idle), CheckNotNegative("busy", p.Busy)); err != nil {
		return nil, err
	}
	idle := p.Idle
	span := p.Busy - p.Idle
	return func(u float64) float64 { return idle + span*u }, nil
}

func (p Power) compileTable() (func(u float64) float64, error) {
	table := p.Table
	if len(table) < 2 {
		return nil, strict.Errorf("table", "give at least two points, from idle to full use")
	}
	for i, watts := range table {
		if err := CheckNotNegative(fmt.Sprintf("table[%d]", i), watts); err != nil {
			return nil, err
		}
	}
	return func(u float64) float64 { return table[int(u*float64(len(table)-1)+0.5)] }, nil
}

func (p Power) compileFormula() (func(u float64) float64, error) {
	f, err := formula.CompileWith(p.F, MaxExpression, "u")
	if err != nil {
		return nil, err
	}
	watts := func(u float64) float64 {
		if w := f.Eval([]float64{u}); w >= 0 && w <= huge {
			return w
		}
		return math.NaN() // This stops the run at its next sample.
	}
	for percent := range 101 {
		if u := float64(percent) / 100; math.IsNaN(watts(u)) {
			return nil, fmt.Errorf("it gives %g W at u = %g", f.Eval([]float64{u}), u)
		}
	}
	return watts, nil
}
