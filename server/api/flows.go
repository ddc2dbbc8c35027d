package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sorter"
)

// MaxPage is the most failed messages that one call lists.
const MaxPage = 1000

// FlowList is the answer to GET /v1/flows.
type FlowList struct {
	Flows []flow.Status `json:"flows"`
	Total int           `json:"total"` // on all pages
}

// PassedList is the answer to GET /v1/passed.
type PassedList struct {
	Passed []sorter.Passed `json:"passed"`
}

// Changed says how many failed messages were sent again or purged.
type Changed struct {
	Messages int `json:"messages"`
}

type flows struct{ *flow.Proxy }

func flowRoutes(p *flow.Proxy) map[string]endpoint {
	f := flows{p}
	routes := map[string]endpoint{
		"GET /v1/flows":         f.list,
		"GET /v1/flows/{id}":    f.show,
		"PUT /v1/flows/{id}":    f.put,
		"DELETE /v1/flows/{id}": f.remove,

		"GET /v1/flows/{id}/timeline": f.timeline,
		"GET /v1/passed":              f.passed,
		"POST /v1/plan":               f.plan,

		"GET /v1/flows/{id}/failed":                  f.failed,
		"GET /v1/flows/{id}/failed/{number}":         f.failedMessage,
		"POST /v1/flows/{id}/failed/resend":          refate(p.Resend),
		"POST /v1/flows/{id}/failed/{number}/resend": refate(p.Resend),
		"DELETE /v1/flows/{id}/failed":               refate(p.Purge),
		"DELETE /v1/flows/{id}/failed/{number}":      refate(p.Purge),
	}
	for _, c := range flow.Commands {
		routes["POST /v1/flows/{id}/"+string(c)] = func(w http.ResponseWriter, r *http.Request) (any, error) {
			if err := p.Do(r.Context(), r.PathValue("id"), c); err != nil {
				return nil, err
			}
			return f.show(w, r)
		}
	}
	return routes
}

func (f flows) list(_ http.ResponseWriter, r *http.Request) (any, error) {
	query := r.URL.Query()
	from, badFrom := number("from", cmp.Or(query.Get("from"), "0"), 0, math.MaxInt32)
	limit, badLimit := number("limit", cmp.Or(query.Get("limit"), strconv.Itoa(math.MaxInt32)), 1, math.MaxInt32)
	if err := cmp.Or(badFrom, badLimit); err != nil {
		return nil, err
	}
	page, total, err := f.FindFlows(r.Context(), query.Get("contains"), int(from), int(limit))
	return FlowList{page, total}, err
}

func (f flows) passed(_ http.ResponseWriter, r *http.Request) (any, error) {
	rows, err := f.Passed(r.Context())
	return PassedList{rows}, err
}

func (f flows) timeline(_ http.ResponseWriter, r *http.Request) (any, error) {
	return f.Timeline(r.Context(), r.PathValue("id"))
}

func (f flows) show(w http.ResponseWriter, r *http.Request) (any, error) {
	status, err := f.Flow(r.Context(), r.PathValue("id"))
	if err == nil {
		w.Header().Set("ETag", status.ETag)
	}
	return status, err
}

// preconditions reads If-Match and If-None-Match (RFC 9110, 13.1).
func preconditions(r *http.Request) (conditions []flow.Precondition) {
	for header, wanted := range map[string]bool{"If-Match": true, "If-None-Match": false} {
		values := r.Header.Values(header)
		if len(values) == 0 {
			continue
		}
		tags := strings.Fields(strings.ReplaceAll(strings.Join(values, ","), ",", " "))
		conditions = append(conditions, func(etag string) bool {
			return wanted == (etag != "" && (slices.Contains(tags, etag) || slices.Contains(tags, "*")))
		})
	}
	return conditions
}

func readFlow(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	return readBody(w, r, flow.DefaultMaxFile, "a flow")
}

func (f flows) put(w http.ResponseWriter, r *http.Request) (any, error) {
	body, err := readFlow(w, r)
	if err != nil {
		return nil, err
	}
	settings := flow.Flow{ID: r.PathValue("id")}
	document, err := strict.Decode("body", body, &settings)
	if err != nil {
		return nil, &flow.ConfigError{Err: err}
	}
	if settings.ID != r.PathValue("id") {
		return nil, invalid("the body's id is %q, but the path's is %q", settings.ID, r.PathValue("id"))
	}
	var isNew bool
	if settings, err = f.Confine(settings); err == nil {
		isNew, err = f.Put(r.Context(), settings, preconditions(r)...)
	}
	if fault, ok := errors.AsType[*flow.ConfigError](err); ok {
		return nil, &flow.ConfigError{Err: document.Locate(withoutQuote(fault.Err))}
	} else if err != nil {
		return nil, err
	}
	status, err := f.show(w, r)
	if isNew {
		status = created{status}
	}
	return status, err
}

// withoutQuote keeps an error from quoting a file of the server's that is no table, and may be a secret.
func withoutQuote(err error) error {
	noHeader, quotes := errors.AsType[*sheet.NoHeaderError](err)
	if placed, ok := errors.AsType[*strict.Error](err); ok && quotes {
		return strict.Errorf(placed.Path, "no header row of the file has the column %v", noHeader.Missing)
	}
	return err
}

func (f flows) remove(w http.ResponseWriter, r *http.Request) (any, error) {
	remove, query := f.Remove, r.URL.Query()
	if force, err := strconv.ParseBool(cmp.Or(query.Get("force"), strconv.FormatBool(query.Has("force")))); err != nil {
		return nil, invalid("force must be true or false")
	} else if force {
		remove = f.RemoveByForce
	}
	if err := remove(r.Context(), r.PathValue("id"), preconditions(r)...); err != nil {
		return nil, err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil, nil
}

func number(name, text string, least, most uint64) (uint64, error) {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil || n < least || n > most {
		return 0, invalid("%s must be a whole number from %d to %d, not %q", name, least, most, text)
	}
	return n, nil
}

func (f flows) failed(_ http.ResponseWriter, r *http.Request) (any, error) {
	from, badFrom := number("from", cmp.Or(r.URL.Query().Get("from"), "0"), 0, math.MaxInt64)
	limit, badLimit := number("limit", cmp.Or(r.URL.Query().Get("limit"), "100"), 1, MaxPage)
	if err := cmp.Or(badFrom, badLimit); err != nil {
		return nil, err
	}
	return f.Failed(r.Context(), r.PathValue("id"), from, int(limit))
}

func (f flows) failedMessage(w http.ResponseWriter, r *http.Request) (any, error) {
	n, err := number("the message's number", r.PathValue("number"), 0, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	message, err := f.OpenFailed(r.Context(), r.PathValue("id"), n)
	if err != nil {
		return nil, err
	}
	defer message.Close()
	w.Header().Set("Content-Type", "message/http")
	if _, err := io.Copy(w, message); err != nil {
		panic(http.ErrAbortHandler) // so that part of a message does not look like all of it
	}
	return nil, nil
}

func refate(change func(context.Context, string, dispatcher.Selection) (int, error)) endpoint {
	return func(_ http.ResponseWriter, r *http.Request) (any, error) {
		id, one := r.PathValue("id"), r.PathValue("number")
		if one == "" {
			n, err := change(r.Context(), id, dispatcher.AllFailed)
			return Changed{n}, err
		}
		from, err := number("the message's number", one, 0, math.MaxInt64)
		if err != nil {
			return nil, err
		}
		n, err := change(r.Context(), id, dispatcher.Selection{From: from, To: from + 1})
		if err == nil && n == 0 {
			err = fmt.Errorf("failed message %d of flow %s: %w", from, id, flow.ErrNotFound)
		}
		return Changed{n}, err
	}
}
