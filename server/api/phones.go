package api

import (
	"bytes"
	"fmt"
	"net/http"

	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/task/queue"
)

// PhoneList is the answer to GET /v1/phones.
type PhoneList struct {
	Phones []phones.Phone `json:"phones"`
}

// Phones is the part of the API for a cluster's phones, and for what m's tasks have sampled on them.
// A server without phones has a nil cluster.
func Phones(cluster *phones.Cluster, m *queue.Manager) Part {
	part := Part{routes: map[string]endpoint{
		"GET /v1/tasks/{id}/samples": taskHandlers{queue: m}.samples,
		"GET /v1/phones": func(http.ResponseWriter, *http.Request) (any, error) {
			if cluster == nil {
				return PhoneList{[]phones.Phone{}}, nil
			}
			return PhoneList{cluster.List()}, nil
		},
	}}
	if cluster != nil {
		part.collector = cluster
	}
	return part
}

func (h taskHandlers) samples(w http.ResponseWriter, r *http.Request) (any, error) {
	t, err := h.queue.Task(r.Context(), r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	if t.Result == nil {
		return nil, fmt.Errorf("a result of task %s, which has finished no round: %w", t.ID, queue.ErrNotFound)
	}
	var table bytes.Buffer
	if err := t.Results().Samples().WriteCSV(&table); err != nil {
		return nil, err
	}
	writeDocument(w, "text/csv; charset=utf-8", table.Bytes())
	return nil, nil
}
