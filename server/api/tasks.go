package api

import (
	"bytes"
	"maps"
	"math"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/sim/tensor"
	"github.com/simdc/deviceflow/task/queue"
)

// TaskList is the answer to GET /v1/tasks.
type TaskList struct {
	Tasks []queue.Status `json:"tasks"`
}

// taskHandlers has the endpoints for a queue's tasks and its pool.
type taskHandlers struct {
	queue *queue.Manager
	// folders returns the server's folders in which a task may name files. A reload can change them.
	folders func() flow.Folders
}

// Tasks is the part of the API for m's queue and pool. A task may name files of this machine under folders.
func Tasks(m *queue.Manager, folders func() flow.Folders) Part {
	removeStaleUploads()
	return Part{collector: m, routes: taskHandlers{queue: m, folders: folders}.routes()}
}

// NoTasks stands in for [Tasks] and [Phones] on a server that takes no tasks. Each of its calls says so.
func NoTasks() Part {
	refusal := errorf(http.StatusForbidden, "tasks_disabled", "this server takes no tasks; start it with --tasks")
	routes := taskHandlers{}.routes()
	maps.Copy(routes, Phones(nil, nil).routes)
	for pattern := range routes {
		routes[pattern] = func(http.ResponseWriter, *http.Request) (any, error) { return nil, refusal }
	}
	return Part{routes: routes}
}

func (h taskHandlers) routes() map[string]endpoint {
	return map[string]endpoint{
		"GET /v1/tasks":             h.list,
		"POST /v1/tasks":            h.submit,
		"GET /v1/tasks/{id}":        h.show,
		"DELETE /v1/tasks/{id}":     h.remove,
		"POST /v1/tasks/{id}/stop":  h.stop,
		"GET /v1/tasks/{id}/logs":   h.logs,
		"GET /v1/tasks/{id}/report": h.report,
		"GET /v1/tasks/{id}/source": h.source,
		"GET /v1/tasks/{id}/model":  h.model,
		"POST /v1/allocation":       h.allocate,
		"GET /v1/resources":         h.resources,
		"PUT /v1/resources":         h.resize,
	}
}

func (h taskHandlers) list(_ http.ResponseWriter, r *http.Request) (any, error) {
	var states []queue.State
	for _, word := range splitList(r.URL.Query()["state"]) {
		state := queue.State(strings.ToLower(word))
		if !slices.Contains(queue.States, state) {
			return nil, invalid("state must be among %v, not %.40q", queue.States, word)
		}
		states = append(states, state)
	}
	tasks, err := h.queue.Tasks(r.Context(), states...)
	return TaskList{tasks}, err
}

func (h taskHandlers) submit(w http.ResponseWriter, r *http.Request) (any, error) {
	return h.withSubmission(w, r, func(s queue.Submission) (any, error) {
		submitted, err := h.queue.Submit(r.Context(), s)
		if err != nil {
			return nil, err
		}
		return created{submitted}, nil
	})
}

func (h taskHandlers) allocate(w http.ResponseWriter, r *http.Request) (any, error) {
	checkID, err := queryBool(r, "check_id")
	if err != nil {
		return nil, err
	}
	return h.withSubmission(w, r, func(s queue.Submission) (any, error) {
		if checkID {
			if err := h.queue.CheckID(r.Context(), s.Source); err != nil {
				return nil, err
			}
		}
		return h.queue.Allocate(r.Context(), s.Source)
	})
}

func (h taskHandlers) show(_ http.ResponseWriter, r *http.Request) (any, error) {
	return h.queue.Task(r.Context(), r.PathValue("id"))
}

func (h taskHandlers) stop(_ http.ResponseWriter, r *http.Request) (any, error) {
	return h.queue.Stop(r.Context(), r.PathValue("id"), allowedBy(r))
}

func (h taskHandlers) remove(w http.ResponseWriter, r *http.Request) (any, error) {
	if err := h.queue.Remove(r.Context(), r.PathValue("id"), allowedBy(r)); err != nil {
		return nil, err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil, nil
}

func (h taskHandlers) logs(_ http.ResponseWriter, r *http.Request) (any, error) {
	from, err := queryNumber(r, "from", 0, 0, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	return h.queue.Log(r.Context(), r.PathValue("id"), int(from))
}

func (h taskHandlers) report(w http.ResponseWriter, r *http.Request) (any, error) {
	t, err := h.queue.Task(r.Context(), r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	report := t.Results().Page()
	report.Outcome = *t.Outcome
	var page bytes.Buffer
	if err := report.WriteHTML(&page); err != nil {
		return nil, err
	}
	suggestName(w, r.PathValue("id")+".html")
	writeDocument(w, "text/html; charset=utf-8", page.Bytes())
	return nil, nil
}

func (h taskHandlers) source(w http.ResponseWriter, r *http.Request) (any, error) {
	text, err := h.queue.Source(r.Context(), r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	writeDocument(w, "application/yaml", text)
	return nil, nil
}

func (h taskHandlers) model(w http.ResponseWriter, r *http.Request) (any, error) {
	model, err := h.queue.Model(r.Context(), r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	name, contentType := r.PathValue("id")+"-model.json", "application/json"
	if tensor.Sniff(model) {
		name, contentType = r.PathValue("id")+".safetensors", "application/octet-stream"
	}
	suggestName(w, name)
	writeDocument(w, contentType, model)
	return nil, nil
}

// suggestName says under which name a document should be saved.
func suggestName(w http.ResponseWriter, name string) {
	w.Header().Set("Content-Disposition", mime.FormatMediaType("inline", map[string]string{"filename": name}))
}
