package strategy

// Of returns the number that a gives, or its share of n to the nearest one.
func (a Amount) Of(n int) (int, error) {
	parsed, err := parseAmount(a)
	if parsed.share == 0 {
		return parsed.count, err
	}
	return parsed.of(n), nil
}
