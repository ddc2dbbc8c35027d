// Package api is the control API: its server, its client and its token.
package api

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/simdc/deviceflow/dashboards/web"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/task/queue"
)

// serverName lets a client tell the control API from whatever else might be at an address.
const serverName = "deviceflow-control"

//go:embed openapi.yaml
var openAPI []byte

// An Error is the body of every answer that is not a success.
type Error struct {
	Status  int    `json:"-"`
	Code    string `json:"code"` // stable; docs/api.md lists them
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

func invalid(format string, args ...any) *Error {
	return &Error{http.StatusBadRequest, "invalid", fmt.Sprintf(format, args...)}
}

func unavailable(format string, args ...any) *Error {
	return &Error{http.StatusServiceUnavailable, "unavailable", fmt.Sprintf(format, args...)}
}

// A Fault is an error and, if it lies in a document, where.
type Fault struct {
	Message string `json:"error"`
	At      string `json:"at,omitempty"` // such as strategy.curves[0].f
	Line    int    `json:"line,omitempty"`
	Cause   string `json:"cause,omitempty"` // the message without its place
}

func faultOf(err error) *Fault {
	if placed, ok := errors.AsType[*strict.Error](err); ok {
		return &Fault{err.Error(), placed.Path, placed.Line, placed.Err.Error()}
	}
	return &Fault{Message: err.Error()}
}

// An endpoint returns what to answer as JSON. If it has answered by itself, it returns nil.
type endpoint func(http.ResponseWriter, *http.Request) (any, error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status := http.StatusOK
	result, err := e(w, r)
	if err != nil {
		problem := classify(err)
		status, result = problem.Status, struct {
			Code string `json:"code"`
			*Fault
		}{problem.Code, faultOf(err)}
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if c, ok := result.(created); ok {
		status, result = http.StatusCreated, c.result
	}
	if result == nil {
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false) // expressions are full of < and >, and nosniff keeps this from being a page
	_ = encoder.Encode(result)   // fails only if the client has left
}

// created marks a result as that of something new.
type created struct{ result any }

func classify(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	_, badConfig := errors.AsType[*flow.ConfigError](err)
	_, badTask := errors.AsType[*queue.RefusedError](err)
	_, conflict := errors.AsType[queue.ConflictError](err)
	switch {
	case badConfig, badTask:
		return invalid("%v", err)
	case conflict:
		return &Error{http.StatusConflict, "conflict", err.Error()}
	case errors.Is(err, flow.ErrNotFound), errors.Is(err, queue.ErrNotFound):
		return &Error{http.StatusNotFound, "not_found", err.Error()}
	case errors.Is(err, flow.ErrPrecondition):
		return &Error{http.StatusPreconditionFailed, "precondition_failed", err.Error()}
	case errors.Is(err, flow.ErrNotEmpty):
		return &Error{http.StatusConflict, "not_empty", err.Error()}
	default:
		return unavailable("%v", err)
	}
}

// A Part is more of the API than the flows.
type Part struct {
	routes    map[string]endpoint
	collector prometheus.Collector // may be nil
}

// newHandler serves the control API of p. All of /v1 needs the token or a session.
func newHandler(p *flow.Proxy, token string, parts ...Part) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(p.Collector(), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes := flowRoutes(p)
	auth := authenticator{token, sessions{p.Cluster()}}
	for _, part := range append(parts, auth.part()) {
		maps.Copy(routes, part.routes)
		if part.collector != nil {
			registry.MustRegister(part.collector)
		}
	}

	mux := http.NewServeMux()
	// Scrapes need no token, so those that overlap share one gathering and its memory.
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{CoalesceGather: true}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := p.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	mux.HandleFunc("GET /openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(openAPI)
	})
	web.Register(mux)
	mux.Handle("/v1/", authorize(auth, routes))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		connectionOf(r).touch()
		w.Header().Set("Server", serverName)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		mux.ServeHTTP(w, r)
	})
}

func authorize(auth authenticator, routes map[string]endpoint) http.Handler {
	mux := http.NewServeMux()
	for pattern, e := range routes {
		mux.Handle(pattern, limitBodies(e))
	}
	return endpoint(func(w http.ResponseWriter, r *http.Request) (any, error) {
		_, route := mux.Handler(r)
		if err := auth.authenticate(r, route); err != nil {
			return nil, err
		}
		if err := connectionOf(r).beginCall(); err != nil {
			return nil, err
		}
		defer connectionOf(r).endCall()
		w.Header().Set("Cache-Control", "no-store")
		if route == "" {
			return nil, unrouted(mux, w, *r)
		}
		mux.ServeHTTP(w, r)
		return nil, nil
	})
}

// unrouted tells a wrong method from a wrong path.
func unrouted(mux *http.ServeMux, w http.ResponseWriter, r http.Request) error {
	var allowed []string
	for _, r.Method = range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if _, pattern := mux.Handler(&r); pattern != "" {
			allowed = append(allowed, r.Method)
		}
	}
	if len(allowed) == 0 {
		return &Error{http.StatusNotFound, "not_found", "there is no such endpoint; /openapi.yaml lists them"}
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return &Error{http.StatusMethodNotAllowed, "invalid", "this endpoint takes " + strings.Join(allowed, ", ")}
}
