package aggregator

import (
	"maps"
	"slices"
)

// Named returns the score that has a program's metrics.
func Named(metrics map[string]float64) Score {
	s := Score{Metrics: metrics}
	for name, field := range s.fields() {
		if value, ok := metrics[name]; ok {
			*field = &value
		}
	}
	return s
}

func (s *Score) fields() map[string]**float64 {
	return map[string]**float64{"loss": &s.Loss, "accuracy": &s.Accuracy, "auc": &s.AUC}
}

// Get returns a metric by its name, and whether the score has it.
func (s Score) Get(name string) (float64, bool) {
	if field := s.fields()[name]; field != nil && *field != nil {
		return **field, true
	}
	value, ok := s.Metrics[name]
	return value, ok
}

// Names lists the score's metrics: loss, accuracy and auc as far as it has them, and then the others by the alphabet.
func (s Score) Names() (names []string) {
	for _, name := range append([]string{"loss", "accuracy", "auc"}, slices.Sorted(maps.Keys(s.Metrics))...) {
		if _, ok := s.Get(name); ok && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
