package strategy

import (
	"fmt"
	"slices"
	"strings"
)

// Describe returns a phrase that completes "messages leave …", such as
// "along normal(t, 0, 1) over 1m0s, dropping 10%".
func (s *Strategy) Describe() string {
	phrase := s.describeTiming()
	if s.poisson {
		phrase += ", spaced at random"
	}
	if s.delay != nil {
		phrase = strings.TrimPrefix(phrase+", each "+s.delay.String(), "at once, ")
	}
	if s.availability != nil {
		phrase += ", while their devices are online"
	}
	if lost := s.describeLoss(); lost != "" {
		phrase += ", dropping " + lost
	}
	return phrase
}

// describeLoss says what is dropped, or returns "" if nothing is.
func (s *Strategy) describeLoss() string {
	first := s.windows[0].loss
	uneven := first.discard != amount{} || first.varying != nil ||
		slices.ContainsFunc(s.windows, func(w window) bool { return w.loss != first })
	percent := fmt.Sprintf("%.6g%%", 100*first.chance)
	switch {
	case uneven && s.dropsPer(PerDeviceRound):
		return "some (drawn for each device in each round)"
	case uneven:
		return "some"
	case first.chance == 0:
		return ""
	case first.per == PerDeviceRound:
		return percent + " of the devices, drawn anew in each round"
	case first.per == PerDevice:
		return percent + " of the devices"
	}
	return percent
}

func (s *Strategy) describeTiming() string {
	first, last := s.windows[0], s.windows[len(s.windows)-1]
	var from string
	if first.start.absolute() || first.start.offset > 0 {
		from = ", from " + first.start.String()
	}
	curves, points := s.spec.curves(), s.spec.Points
	switch {
	case len(curves) == 1:
		return fmt.Sprintf("along %s over %v%s", shorten(first.shape.name), first.over, from)
	case len(curves) > 1:
		return fmt.Sprintf("along %d curves over %v%s", len(curves), last.start.add(last.over).since(first.start, 0), from)
	case len(points) == 1:
		return "at one point, " + first.start.String()
	case len(points) > 1:
		return fmt.Sprintf("at %d points over %v%s", len(points), last.start.since(first.start, 0), from)
	case s.rate != nil:
		if perSecond(s.spec.Rate) != string(s.spec.Rate) {
			return fmt.Sprintf("at %.6g a second", s.rate.at(0))
		}
		return fmt.Sprintf("at %s a second", shorten(string(s.spec.Rate)))
	case s.LargestBatch() == 1:
		return "at once"
	}
	sizes := strings.ReplaceAll(strings.Trim(fmt.Sprint(s.batches), "[]"), " ", ", ")
	return fmt.Sprintf("in batches of %s, or after %v", shorten(sizes), s.maxWait)
}

// shorten fits text on part of one line.
func shorten(text string) string {
	const most = 60
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) > most {
		return string(runes[:most]) + "…"
	}
	return string(runes)
}
