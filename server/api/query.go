package api

import (
	"net/http"
	"strconv"
)

// parseNumber reads a whole number in a range. A refusal calls the number by name.
func parseNumber(name, text string, least, most uint64) (uint64, error) {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil || n < least || n > most {
		return 0, invalid("%s must be a whole number from %d to %d, not %q", name, least, most, text)
	}
	return n, nil
}

// queryNumber reads a query parameter that is a whole number in a range. It returns fallback if the parameter is absent or empty.
func queryNumber(r *http.Request, name string, fallback, least, most uint64) (uint64, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return fallback, nil
	}
	return parseNumber(name, text, least, most)
}

// queryBool reads a query parameter that is true or false. A parameter without a value is true.
func queryBool(r *http.Request, name string) (bool, error) {
	query := r.URL.Query()
	if query.Get(name) == "" {
		return query.Has(name), nil
	}
	value, err := strconv.ParseBool(query.Get(name))
	if err != nil {
		return false, invalid("%s must be true or false", name)
	}
	return value, nil
}
