package strategy

// SteadyRate returns the messages a second of a rate that does not depend on t, and zero for any other strategy.
func (s *Strategy) SteadyRate() float64 {
	if s.rate == nil || s.rate.f.UsesT() {
		return 0
	}
	return s.rate.f.At(0)
}
