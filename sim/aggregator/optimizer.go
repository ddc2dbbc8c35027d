package aggregator

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/tensor"
)

// An Optimizer says how the mean update Δ moves the model x. It has the name of one method, with its settings.
// An empty one is the average.
type Optimizer map[string]Hyperparameters

// A method is the name of an optimizer.
type method string

const (
	// average is FedAvg: x += ηΔ.
	average method = "average"
	// momentum is FedAvgM, by Hsu, Qi and Brown (2019): m = βm + Δ, and x += ηm.
	momentum method = "momentum"
	// adam and yogi are FedAdam and FedYogi, by Reddi and others (2021): m = β₁m + (1-β₁)Δ, and x += ηm / (√v + τ).
	// v begins at τ². Adam moves it by (1-β₂)(Δ² - v), and Yogi by (1-β₂)Δ² sign(Δ² - v). Neither corrects a bias.
	adam method = "adam"
	yogi method = "yogi"
)

// Hyperparameters are the settings of all methods, each of which takes only its own. Nil means the default.
type Hyperparameters struct {
	LearningRate *float64 `json:"learning_rate,omitempty"`
	Momentum     *float64 `json:"momentum,omitempty"`
	Beta1        *float64 `json:"beta1,omitempty"`
	Beta2        *float64 `json:"beta2,omitempty"`
	Tau          *float64 `json:"tau,omitempty"`
}

// Shorthand lets a name alone stand for a method with its defaults.
func (o *Optimizer) Shorthand(name string) { *o = Optimizer{name: {}} }

func (o Optimizer) check() error {
	if len(o) > 1 {
		return errors.New("give only one of average, momentum, adam and yogi")
	}
	for name, given := range o {
		s := o.settings()
		if !slices.Contains([]method{average, momentum, adam, yogi}, s.method) {
			return fmt.Errorf("must be average, momentum, adam or yogi, not %.40q", name)
		}
		return strict.At(name, s.check(given))
	}
	return nil
}

// settings are those of any method, with their defaults.
type settings struct {
	method                            method
	rate, momentum, beta1, beta2, tau float64
	// kept is how many numbers the method keeps for each weight.
	kept int
}

func (o Optimizer) settings() settings {
	s := settings{method: average, rate: 1}
	var given Hyperparameters
	for name := range o {
		s.method, given = method(strings.ToLower(name)), o[name]
	}
	switch s.method {
	case momentum:
		s.kept = 1
	case adam, yogi:
		s.kept, s.rate = 2, 0.01
	}
	s.rate = *cmp.Or(given.LearningRate, &s.rate)
	s.momentum = *cmp.Or(given.Momentum, new(0.9))
	s.beta1 = *cmp.Or(given.Beta1, new(0.9))
	s.beta2 = *cmp.Or(given.Beta2, new(0.99))
	s.tau = *cmp.Or(given.Tau, new(0.001))
	return s
}

func (s settings) check(given Hyperparameters) error {
	switch adaptive := s.method == adam || s.method == yogi; {
	case given.Momentum != nil && s.method != momentum:
		return strict.Errorf("momentum", "is only for the optimizer momentum; adam and yogi call it beta1")
	case cmp.Or(given.Beta1, given.Beta2, given.Tau) != nil && !adaptive:
		return errors.New("beta1, beta2 and tau are only for adam and yogi")
	}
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
	return strict.FirstError(positive("learning_rate", s.rate), decay("momentum", s.momentum),
		decay("beta1", s.beta1), decay("beta2", s.beta2), positive("tau", s.tau))
}

// A stepper is an optimizer at work.
type stepper struct {
	settings
	// moments has m for all weights and then v for all weights, as far as the method has them. m and v are those parts.
	moments, m, v []float32
}

func newStepper(o Optimizer, weights int) *stepper {
	s := &stepper{settings: o.settings()}
	s.moments = make([]float32, s.kept*weights)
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
			m := s.momentum*float64(s.m[first+i]) + sum/mass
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
