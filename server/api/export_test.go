package api

import (
	"maps"
	"slices"
)

// Routes lists the patterns under /v1.
func Routes() []string {
	routes := flowRoutes(nil)
	maps.Copy(routes, Tasks(nil, nil).routes)
	maps.Copy(routes, authenticator{}.routes())
	maps.Copy(routes, Phones(nil, nil).routes)
	return slices.Sorted(maps.Keys(routes))
}
