// Package api is the control API: its handlers, its client and its token. The handlers and the client share
// the types of the answers. It serves the deviceflow command, and its names may change in any release.
package api

import (
	_ "embed"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/simdc/deviceflow/dashboards/web"
	"github.com/simdc/deviceflow/flow"
)

// serverName lets a client tell the control API from whatever else might be at an address.
const serverName = "deviceflow-control"

//go:embed openapi.yaml
var openAPI []byte

// An endpoint handles one route, and returns the result to send as JSON. It returns a nil result if it has answered by itself.
type endpoint func(http.ResponseWriter, *http.Request) (any, error)

// created wraps a result that is to be sent with the status 201.
type created struct{ result any }

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	result, err := e(w, r)
	if err != nil {
		writeError(w, err)
		return
	}
	if wrapped, ok := result.(created); ok {
		writeJSON(w, http.StatusCreated, wrapped.result)
		return
	}
	if result != nil {
		writeJSON(w, http.StatusOK, result)
	}
}

func writeError(w http.ResponseWriter, err error) {
	classified := classify(err)
	if classified.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, classified.Status, struct {
		Code string `json:"code"`
		*Fault
	}{classified.Code, faultOf(err)})
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	// Expressions are full of < and >. Leaving them is safe, since nosniff keeps a browser from taking the answer for HTML.
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(body) // This fails only if the client has left.
}

// writeDocument answers with a body that is not JSON, or is encoded already.
func writeDocument(w http.ResponseWriter, contentType string, document []byte) {
	w.Header().Set("Content-Type", contentType)
	_, _ = w.Write(document) // This fails only if the client has left.
}

// A Part is a set of routes and metrics that a server adds to those of its proxy.
type Part struct {
	routes    map[string]endpoint
	collector prometheus.Collector // may be nil
}

// NewHandler returns the control API of p. All of /v1 needs the token or a session. The handler works only under [Serve].
func NewHandler(p *flow.Proxy, token string, parts ...Part) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(p.Collector(), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes := flowRoutes(p)
	auth := authenticator{token: token, sessions: sessions{p.Cluster()}}
	maps.Copy(routes, auth.routes())
	for _, part := range parts {
		maps.Copy(routes, part.routes)
		if part.collector != nil {
			registry.MustRegister(part.collector)
		}
	}

	mux := http.NewServeMux()
	// Anyone may scrape, so scrapes that overlap share one gathering, which bounds their memory.
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{CoalesceGather: true}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := p.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	mux.HandleFunc("GET /openapi.yaml", func(w http.ResponseWriter, _ *http.Request) { writeDocument(w, "application/yaml", openAPI) })
	web.Register(mux)
	mux.Handle("/v1/", authorize(auth, routes))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		connectionOf(r).touch()
		w.Header().Set("Server", serverName)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		mux.ServeHTTP(w, r)
	})
}

// authorize returns a handler that serves the routes to authenticated callers, within the limits on calls and bodies.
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
			return nil, noRouteError(mux, w, r)
		}
		mux.ServeHTTP(w, r)
		return nil, nil
	})
}

// noRouteError returns the error for a request that matches no route. If only the method is wrong, it also sets Allow.
func noRouteError(mux *http.ServeMux, w http.ResponseWriter, r *http.Request) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		probe := *r
		probe.Method = method
		if _, pattern := mux.Handler(&probe); pattern != "" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return errorf(http.StatusNotFound, "not_found", "there is no such endpoint; /openapi.yaml lists them")
	}
	methods := strings.Join(allowed, ", ")
	w.Header().Set("Allow", methods)
	return errorf(http.StatusMethodNotAllowed, "invalid", "this endpoint takes %s", methods)
}
