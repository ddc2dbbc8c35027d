package aggregator

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/tensor"
)

// An Optimizer says how the mean update Δ moves the model x. It has at most one field, and the default is Average.
type Optimizer struct {
	// Average is FedAvg: x += ηΔ.
	Average *Average `json:"average,omitempty"`
	// Momentum is FedAvgM, by Hsu, Qi and Brown (2019): m = βm + Δ, and x += ηm.
	Momentum *Momentum `json:"momentum,omitempty"`
	// Adam and Yogi are FedAdam and FedYogi, by Reddi and others (2021): m = β₁m + (1-β₁)Δ, and x += ηm / (√v + τ).
	// v begins at τ². Adam moves it by (1-β₂)(Δ² - v), and Yogi by (1-β₂)Δ² sign(Δ² - v). Neither corrects a bias.
	Adam *Adaptive `json:"adam,omitempty"`
	Yogi *Adaptive `json:"yogi,omitempty"`

	// unknown is a name that was given in place of a map, and is no optimizer's.
	unknown string
}

// Average has the settings of that optimizer. Nil means the default, here and below.
type Average struct {
	LearningRate *float64 `json:"learning_rate,omitempty"` // 1
}

// Momentum has the settings of that optimizer.
type Momentum struct {
	LearningRate *float64 `json:"learning_rate,omitempty"` // 1
	Momentum     *float64 `json:"momentum,omitempty"`      // 0.9
}

// Adaptive has the settings of Adam or Yogi.
type Adaptive struct {
	LearningRate *float64 `json:"learning_rate,omitempty"` // 0.01
	Beta1        *float64 `json:"beta1,omitempty"`         // 0.9
	Beta2        *float64 `json:"beta2,omitempty"`         // 0.99
	Tau          *float64 `json:"tau,omitempty"`           // 0.001
}

// Shorthand lets a name alone stand for an optimizer with its defaults.
func (o *Optimizer) Shorthand(name string) {
	switch strings.ToLower(name) {
	case "average":
		o.Average = &Average{}
	case "momentum":
		o.Momentum = &Momentum{}
	case "adam":
		o.Adam = &Adaptive{}
	case "yogi":
		o.Yogi = &Adaptive{}
	default:
		o.unknown = fmt.Sprintf("%.40q", name)
	}
}

func (o Optimizer) check() error {
	given := 0
	for _, is := range []bool{o.Average != nil, o.Momentum != nil, o.Adam != nil, o.Yogi != nil} {
		if is {
			given++
		}
	}
	switch {
	case o.unknown != "":
		return fmt.Errorf("must be average, momentum, adam or yogi, not %s", o.unknown)
	case given > 1:
		return errors.New("give only one of average, momentum, adam and yogi")
	}
	s := o.settings()
	positive := func(key string, value float64) error {
		if !(value > 0) || math.IsInf(value, 0) {
			return strict.Errorf(key, "must be positive, not %v", value)
		}
		return nil
	}
	decay := func(key string, value float64) error {
		if !(value >= 0 && value < 1) {
			return strict.Errorf(key, "must be at least 0 and below 1, not %v", value)
		}
		return nil
	}
	beta1Key := "beta1"
	if s.method == momentum {
		beta1Key = "momentum"
	}
	return strict.At(string(s.method), strict.FirstError(
		positive("learning_rate", s.rate), decay(beta1Key, s.beta1), decay("beta2", s.beta2), positive("tau", s.tau)))
}

// A method is the name of an optimizer.
type method string

const (
	average  method = "average"
	momentum method = "momentum"
	adam     method = "adam"
	yogi     method = "yogi"
)

// settings are those of any optimizer, with their defaults.
type settings struct {
	method                  method
	rate, beta1, beta2, tau float64
}

func (o Optimizer) settings() settings {
	s := settings{method: average, rate: 1, beta1: 0.9, beta2: 0.99, tau: 0.001}
	var given Adaptive
	switch {
	case o.Average != nil:
		given.LearningRate = o.Average.LearningRate
	case o.Momentum != nil:
		s.method = momentum
		given.LearningRate, given.Beta1 = o.Momentum.LearningRate, o.Momentum.Momentum
	case o.Adam != nil:
		s.method, s.rate, given = adam, 0.01, *o.Adam
	case o.Yogi != nil:
		s.method, s.rate, given = yogi, 0.01, *o.Yogi
	}
	s.rate = *cmp.Or(given.LearningRate, &s.rate)
	s.beta1 = *cmp.Or(given.Beta1, &s.beta1)
	s.beta2 = *cmp.Or(given.Beta2, &s.beta2)
	s.tau = *cmp.Or(given.Tau, &s.tau)
	return s
}

// Moments returns how many numbers the optimizer keeps for each weight.
func (o Optimizer) Moments() int {
	return map[method]int{momentum: 1, adam: 2, yogi: 2}[o.settings().method]
}

// A stepper is an optimizer at work.
type stepper struct {
	settings
	// moments has m for all weights and then v for all weights, as far as the method has them. m and v are those parts.
	moments, m, v []float32
}

func newStepper(o Optimizer, weights int) *stepper {
	s := &stepper{settings: o.settings(), moments: make([]float32, o.Moments()*weights)}
	s.m = s.moments[:min(weights, len(s.moments))]
	s.v = s.moments[len(s.m):]
	for i := range s.v {
		s.v[i] = tensor.Saturate(s.tau * s.tau)
	}
	return s
}

// step turns the weighted sums of the weights from first on into their steps, in place. mass is the divisor of their mean.
func (s *stepper) step(sums []float64, first int, mass float64) {
	switch s.method {
	case average:
		for i, sum := range sums {
			sums[i] = s.rate * (sum / mass)
		}
	case momentum:
		for i, sum := range sums {
			m := s.beta1*float64(s.m[first+i]) + sum/mass
			s.m[first+i] = tensor.Saturate(m)
			sums[i] = s.rate * m
		}
	case adam, yogi:
		s.stepAdaptively(sums, s.m[first:], s.v[first:], mass)
	}
}

func (s *stepper) stepAdaptively(sums []float64, ms, vs []float32, mass float64) {
	isYogi := s.method == yogi
	for i, sum := range sums {
		delta := float64(tensor.Saturate(sum / mass)) // Its square is then finite.
		m := s.beta1*float64(ms[i]) + (1-s.beta1)*delta
		v, square := float64(vs[i]), delta*delta
		switch {
		case !isYogi:
			v += (1 - s.beta2) * (square - v)
		case square > v:
			v += (1 - s.beta2) * square
		case square < v:
			v -= (1 - s.beta2) * square
		}
		ms[i], vs[i] = tensor.Saturate(m), tensor.Saturate(v)
		sums[i] = s.rate * m / (math.Sqrt(v) + s.tau)
	}
}

// save stores the moments, or returns nil if there are none.
func (s *stepper) save(files *tensor.Folder) (*tensor.File, error) {
	if len(s.moments) == 0 {
		return nil, nil
	}
	return files.CreateVector(string(s.method), s.moments)
}

// restore takes the moments that save stored.
func (s *stepper) restore(file *tensor.File) error {
	return file.ReadVector(string(s.method), s.moments)
}
