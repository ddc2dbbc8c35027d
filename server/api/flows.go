package api

import (
	"errors"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sorter"
)

// FlowList is the answer to GET /v1/flows.
type FlowList struct {
	Flows []flow.Status `json:"flows"`
	// Total counts the flows on all pages.
	Total int `json:"total"`
}

// PassedList is the answer to GET /v1/passed.
type PassedList struct {
	Passed []sorter.Passed `json:"passed"`
}

// flowHandlers has the endpoints for a proxy's flows.
type flowHandlers struct{ proxy *flow.Proxy }

func flowRoutes(p *flow.Proxy) map[string]endpoint {
	h := flowHandlers{p}
	routes := map[string]endpoint{
		"GET /v1/flows":         h.list,
		"GET /v1/flows/{id}":    h.show,
		"PUT /v1/flows/{id}":    h.put,
		"DELETE /v1/flows/{id}": h.remove,

		"GET /v1/flows/{id}/timeline": h.timeline,
		"POST /v1/flows/{id}/effects": h.effects,
		"GET /v1/proxy":               h.overview,
		"GET /v1/passed":              h.passed,
		"POST /v1/plan":               h.plan,

		"GET /v1/flows/{id}/failed":                  h.listFailed,
		"GET /v1/flows/{id}/failed/{number}":         h.showFailed,
		"POST /v1/flows/{id}/failed/resend":          h.changeFailed(p.Resend),
		"POST /v1/flows/{id}/failed/{number}/resend": h.changeFailed(p.Resend),
		"DELETE /v1/flows/{id}/failed":               h.changeFailed(p.Purge),
		"DELETE /v1/flows/{id}/failed/{number}":      h.changeFailed(p.Purge),
	}
	for _, command := range flow.Commands {
		routes["POST /v1/flows/{id}/"+string(command)] = h.command(command)
	}
	return routes
}

func (h flowHandlers) list(_ http.ResponseWriter, r *http.Request) (any, error) {
	from, err := queryNumber(r, "from", 0, 0, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	limit, err := queryNumber(r, "limit", math.MaxInt32, 1, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	page, total, err := h.proxy.FindFlows(r.Context(), r.URL.Query().Get("contains"), int(from), int(limit))
	return FlowList{Flows: page, Total: total}, err
}

func (h flowHandlers) passed(_ http.ResponseWriter, r *http.Request) (any, error) {
	rows, err := h.proxy.Passed(r.Context())
	return PassedList{rows}, err
}

func (h flowHandlers) timeline(_ http.ResponseWriter, r *http.Request) (any, error) {
	return h.proxy.Timeline(r.Context(), r.PathValue("id"))
}

func (h flowHandlers) overview(http.ResponseWriter, *http.Request) (any, error) {
	return h.proxy.Overview(), nil
}

func (h flowHandlers) show(w http.ResponseWriter, r *http.Request) (any, error) {
	return h.status(w, r)
}

// status returns the status of the flow that a request names, and sets the answer's ETag.
func (h flowHandlers) status(w http.ResponseWriter, r *http.Request) (flow.Status, error) {
	status, err := h.proxy.Flow(r.Context(), r.PathValue("id"))
	if err == nil {
		w.Header().Set("ETag", status.ETag)
	}
	return status, err
}

func (h flowHandlers) put(w http.ResponseWriter, r *http.Request) (any, error) {
	var isNew bool
	err := h.withFlow(w, r, func(settings flow.Flow) (err error) {
		isNew, err = h.proxy.Put(r.Context(), settings, preconditions(r)...)
		return err
	})
	if err != nil {
		return nil, err
	}
	status, err := h.status(w, r)
	if isNew {
		return created{status}, err
	}
	return status, err
}

func (h flowHandlers) effects(w http.ResponseWriter, r *http.Request) (any, error) {
	var effects flow.Effects
	err := h.withFlow(w, r, func(settings flow.Flow) (err error) {
		effects, err = h.proxy.Effects(r.Context(), settings)
		return err
	})
	return effects, err
}

// withFlow reads the flow in a request's body, and calls use with it. It places any fault in the body's text.
func (h flowHandlers) withFlow(w http.ResponseWriter, r *http.Request, use func(flow.Flow) error) error {
	body, err := readFlow(w, r)
	if err != nil {
		return err
	}
	id := r.PathValue("id")
	settings := flow.Flow{ID: id}
	document, err := strict.Decode("body", body, &settings)
	if err != nil {
		return &flow.ConfigError{Err: err}
	}
	if settings.ID != id {
		return invalid("the body's id is %q, but the path's is %q", settings.ID, id)
	}

	if settings, err = h.proxy.Confine(settings); err == nil {
		err = use(settings)
	}
	if fault, ok := errors.AsType[*flow.ConfigError](err); ok {
		return &flow.ConfigError{Err: document.Locate(redactFileContents(fault.Err))}
	}
	return err
}

func (h flowHandlers) remove(w http.ResponseWriter, r *http.Request) (any, error) {
	force, err := queryBool(r, "force")
	if err != nil {
		return nil, err
	}
	remove := h.proxy.Remove
	if force {
		remove = h.proxy.RemoveByForce
	}
	if err := remove(r.Context(), r.PathValue("id"), preconditions(r)...); err != nil {
		return nil, err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil, nil
}

func readFlow(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	return readBody(w, r, flow.DefaultMaxFile, "a flow")
}

// preconditions reads If-Match and If-None-Match (RFC 9110, 13.1).
func preconditions(r *http.Request) []flow.Precondition {
	var conditions []flow.Precondition
	if values := r.Header.Values("If-Match"); len(values) > 0 {
		conditions = append(conditions, func(etag string) bool { return matchesETag(values, etag) })
	}
	if values := r.Header.Values("If-None-Match"); len(values) > 0 {
		conditions = append(conditions, func(etag string) bool { return !matchesETag(values, etag) })
	}
	return conditions
}

// allowedBy returns the function that says whether all of a request's preconditions hold for an ETag.
func allowedBy(r *http.Request) func(etag string) bool {
	return func(etag string) bool {
		return !slices.ContainsFunc(preconditions(r), func(holds flow.Precondition) bool { return !holds(etag) })
	}
}

// matchesETag reports whether a header's values list an ETag, or "*". What does not exist has an empty ETag,
// which nothing matches.
func matchesETag(values []string, etag string) bool {
	tags := splitList(values)
	return etag != "" && (slices.Contains(tags, etag) || slices.Contains(tags, "*"))
}

// splitList returns the items in the values of a header or a query parameter. Commas and spaces separate them.
func splitList(values []string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(values, ","), ",", " "))
}

// quotedCell fits the text of a table's cell within an error.
var quotedCell = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// redactFileContents takes what an error quotes of a file out of it. The file may be no table at all, but one of the
// server's secrets, and a trace's options can name any of its columns.
func redactFileContents(err error) error {
	located, ok := errors.AsType[*strict.Error](err)
	if !ok {
		return err
	}
	if noHeader, ok := errors.AsType[*sheet.NoHeaderError](err); ok {
		return strict.Errorf(located.Path, "no header row of the file has the column %v", noHeader.Missing)
	}
	if inTable, ok := errors.AsType[*sheet.Error](err); ok && strings.HasSuffix(located.Path, "trace") {
		return strict.At(located.Path, errors.New(quotedCell.ReplaceAllString(inTable.Error(), `"…"`)))
	}
	return err
}
