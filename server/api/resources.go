package api

import (
	"net/http"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/task/queue"
)

// ResourceList is the answer to GET /v1/resources.
type ResourceList struct {
	Resources []queue.Usage `json:"resources"`
}

// Capacity is how much of its own machine a server gives to tasks. A nil field leaves that resource as it is.
type Capacity struct {
	CPU    *float64    `json:"cpu,omitempty"`
	Memory *units.Size `json:"memory,omitempty"`
	GPU    *float64    `json:"gpu,omitempty"`
}

// Amounts checks c, and returns the amounts that it sets.
func (c Capacity) Amounts() (alloc.Amounts, error) {
	amounts := alloc.Amounts{}
	for kind, count := range map[alloc.Kind]*float64{alloc.CPU: c.CPU, alloc.GPU: c.GPU} {
		if count == nil {
			continue
		}
		inRange := *count >= 0 && *count <= 1e9 // This is false for NaN too.
		if !inRange {
			return nil, strict.Errorf(string(kind), "must be from 0 to 1,000,000,000, not %v", *count)
		}
		amounts[alloc.Resource{Kind: kind}] = kind.Amount(*count)
	}
	if c.Memory != nil {
		amounts[alloc.LocalMemory] = alloc.Memory.Amount(float64(*c.Memory))
	}
	return amounts, nil
}

func (h taskHandlers) resources(_ http.ResponseWriter, r *http.Request) (any, error) {
	resources, err := h.queue.Resources(r.Context())
	return ResourceList{resources}, err
}

func (h taskHandlers) resize(w http.ResponseWriter, r *http.Request) (any, error) {
	body, err := readBody(w, r, 4<<10, "a pool's capacity")
	if err != nil {
		return nil, err
	}
	var capacity Capacity
	if _, err := strict.Decode("body", body, &capacity); err != nil {
		return nil, invalid("%v", err)
	}
	amounts, err := capacity.Amounts()
	if err != nil {
		return nil, invalid("%v", err)
	}
	h.queue.Resize(amounts)
	return h.resources(w, r)
}
