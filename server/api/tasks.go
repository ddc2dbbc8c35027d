package api

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/task/queue"
	"github.com/simdc/deviceflow/task/report"
	"github.com/simdc/deviceflow/task/runner"
)

// TaskList is the answer to GET /v1/tasks.
type TaskList struct {
	Tasks []queue.Status `json:"tasks"`
}

// ResourceList is the answer to GET /v1/resources.
type ResourceList struct {
	Resources []queue.Usage `json:"resources"`
}

// Capacity is how much of its own machine a server gives to tasks. What is nil stays as it is.
type Capacity struct {
	CPU    *float64    `json:"cpu,omitempty"`
	Memory *units.Size `json:"memory,omitempty"`
	GPU    *float64    `json:"gpu,omitempty"`
}

// Amounts checks c, and returns the part that is set.
func (c Capacity) Amounts() (alloc.Amounts, error) {
	amounts := alloc.Amounts{}
	for kind, n := range map[alloc.Kind]*float64{alloc.CPU: c.CPU, alloc.GPU: c.GPU} {
		if n != nil && !(*n >= 0 && *n <= 1e9) {
			return nil, strict.Errorf(string(kind), "must be from 0 to 1,000,000,000, not %v", *n)
		} else if n != nil {
			amounts[alloc.Resource{Kind: kind}] = kind.Amount(*n)
		}
	}
	if c.Memory != nil {
		amounts[alloc.LocalMemory] = alloc.Memory.Amount(float64(*c.Memory))
	}
	return amounts, nil
}

type tasks struct {
	*queue.Manager
	folders func() flow.Folders
}

// Tasks is the part of the API for m's queue and pool. A task may name files of this machine under folders.
func Tasks(m *queue.Manager, folders func() flow.Folders) Part {
	removeStaleUploads()
	return Part{collector: m, routes: tasks{m, folders}.routes()}
}

// NoTasks stands in for [Tasks] and [Phones] on a server that takes no tasks. Each of its calls says so.
func NoTasks() Part {
	refusal := &Error{http.StatusForbidden, "tasks_disabled", "this server takes no tasks; start it with --tasks"}
	routes := tasks{}.routes()
	maps.Copy(routes, Phones(nil, nil).routes)
	for pattern := range routes {
		routes[pattern] = func(http.ResponseWriter, *http.Request) (any, error) { return nil, refusal }
	}
	return Part{routes: routes}
}

func (t tasks) routes() map[string]endpoint {
	return map[string]endpoint{
		"GET /v1/tasks":             t.list,
		"POST /v1/tasks":            t.submit,
		"GET /v1/tasks/{id}":        t.show,
		"DELETE /v1/tasks/{id}":     t.remove,
		"POST /v1/tasks/{id}/stop":  t.stop,
		"GET /v1/tasks/{id}/logs":   t.logs,
		"GET /v1/tasks/{id}/report": t.report,
		"GET /v1/tasks/{id}/source": t.source,
		"GET /v1/tasks/{id}/model":  t.model,
		"POST /v1/allocation":       t.allocate,
		"GET /v1/resources":         t.resources,
		"PUT /v1/resources":         t.resize,
	}
}

func (t tasks) list(_ http.ResponseWriter, r *http.Request) (any, error) {
	var states []queue.State
	for word := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(r.URL.Query()["state"], " "), ",", " ")) {
		if states = append(states, queue.State(strings.ToLower(word))); !slices.Contains(queue.States, states[len(states)-1]) {
			return nil, invalid("state must be among %v, not %.40q", queue.States, word)
		}
	}
	all, err := t.Tasks(r.Context(), states...)
	return TaskList{all}, err
}

func (t tasks) submit(w http.ResponseWriter, r *http.Request) (any, error) {
	return t.receive(w, r, func(s queue.Submission) (any, error) {
		submitted, err := t.Submit(r.Context(), s)
		if err != nil {
			return nil, err
		}
		return created{submitted}, nil
	})
}

func (t tasks) allocate(w http.ResponseWriter, r *http.Request) (any, error) {
	return t.receive(w, r, func(s queue.Submission) (any, error) { return t.Allocate(r.Context(), s.Source) })
}

func (t tasks) show(_ http.ResponseWriter, r *http.Request) (any, error) {
	return t.Task(r.Context(), r.PathValue("id"))
}

func (t tasks) stop(_ http.ResponseWriter, r *http.Request) (any, error) {
	return t.Stop(r.Context(), r.PathValue("id"))
}

func (t tasks) remove(w http.ResponseWriter, r *http.Request) (any, error) {
	err := t.Remove(r.Context(), r.PathValue("id"))
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return nil, err
}

func (t tasks) logs(_ http.ResponseWriter, r *http.Request) (any, error) {
	from, err := number("from", cmp.Or(r.URL.Query().Get("from"), "0"), 0, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	return t.Log(r.Context(), r.PathValue("id"), int(from))
}

// result returns what a task has to show so far.
func (t tasks) result(r *http.Request) (*runner.Result, error) {
	shown, err := t.Task(r.Context(), r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	if shown.Result == nil {
		return nil, fmt.Errorf("a result of task %s, which has finished no round: %w", shown.ID, queue.ErrNotFound)
	}
	return shown.Result, nil
}

func (t tasks) report(w http.ResponseWriter, r *http.Request) (any, error) {
	var page bytes.Buffer
	result, err := t.result(r)
	if err == nil {
		err = report.Results{result}.Page().WriteHTML(&page)
	}
	return send(w, "text/html; charset=utf-8", page.Bytes(), err)
}

func (t tasks) source(w http.ResponseWriter, r *http.Request) (any, error) {
	text, err := t.Source(r.Context(), r.PathValue("id"))
	return send(w, "application/yaml", text, err)
}

func (t tasks) model(w http.ResponseWriter, r *http.Request) (any, error) {
	model, err := t.Model(r.Context(), r.PathValue("id"))
	return send(w, "application/json", model, err)
}

// send answers with a document, unless there is an error.
func send(w http.ResponseWriter, contentType string, document []byte, err error) (any, error) {
	if err == nil {
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(document) // fails only if the client has left
	}
	return nil, err
}

func (t tasks) resources(_ http.ResponseWriter, r *http.Request) (any, error) {
	all, err := t.Resources(r.Context())
	return ResourceList{all}, err
}

func (t tasks) resize(w http.ResponseWriter, r *http.Request) (any, error) {
	var capacity Capacity
	var amounts alloc.Amounts
	body, err := readBody(w, r, 4<<10, "a pool's capacity")
	if err != nil {
		return nil, err
	}
	_, err = strict.Decode("body", body, &capacity)
	if err == nil {
		amounts, err = capacity.Amounts()
	}
	if err != nil {
		return nil, invalid("%v", err)
	}
	t.Resize(amounts)
	return t.resources(w, r)
}
