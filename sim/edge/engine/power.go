package engine

import (
	"cmp"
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

func (p Power) compile(standard Power) (func(u float64) float64, error) {
	line, table, function := p.Idle != 0 || p.Busy != 0, p.Table != nil, p.F != ""
	switch {
	case line && table, line && function, table && function:
		return nil, errors.New("give only one of idle and busy, table, or f")
	case table:
		return p.nearest()
	case function:
		watts, err := p.function()
		return watts, strict.At("f", err)
	case !line:
		p = standard
	}
	if p.Busy < p.Idle {
		return nil, strict.Errorf("busy", "%g W is less than the %g W of idle", p.Busy, p.Idle)
	}
	idle, span := p.Idle, p.Busy-p.Idle
	return func(u float64) float64 { return idle + span*u }, cmp.Or(NotNegative("idle", p.Idle), NotNegative("busy", p.Busy))
}

func (p Power) nearest() (func(u float64) float64, error) {
	table := p.Table
	if len(table) < 2 {
		return nil, strict.Errorf("table", "give at least two points, from idle to full use")
	}
	for i, watts := range table {
		if err := NotNegative(fmt.Sprintf("table[%d]", i), watts); err != nil {
			return nil, err
		}
	}
	return func(u float64) float64 { return table[int(u*float64(len(table)-1)+0.5)] }, nil
}

func (p Power) function() (func(u float64) float64, error) {
	f, err := formula.CompileWith(p.F, MaxExpression, "u")
	if err != nil {
		return nil, err
	}
	watts := func(u float64) float64 {
		if w := f.Eval([]float64{u}); w >= 0 && w <= huge {
			return w
		}
		return math.NaN() // stops the run at its next sample
	}
	for percent := range 101 {
		if u := float64(percent) / 100; math.IsNaN(watts(u)) {
			return nil, fmt.Errorf("it gives %g W at u = %g", f.Eval([]float64{u}), u)
		}
	}
	return watts, nil
}
