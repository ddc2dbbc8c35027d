package api

import (
	"maps"
	"slices"
)

// Routes lists the patterns under /v1.
func Routes() []string { return slices.Sorted(maps.Keys(flowRoutes(nil))) }
