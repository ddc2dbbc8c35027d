package api

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/task/queue"
)

// An Error is the body of every answer that is not a success.
type Error struct {
	Status int `json:"-"`
	// Code is stable, so programs may rely on it. openapi.yaml lists the codes.
	Code    string `json:"code"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

func errorf(status int, code, format string, args ...any) *Error {
	return &Error{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) *Error {
	return errorf(http.StatusBadRequest, "invalid", format, args...)
}

func unauthorized(format string, args ...any) *Error {
	return errorf(http.StatusUnauthorized, "unauthorized", format, args...)
}

func tooLarge(format string, args ...any) *Error {
	return errorf(http.StatusRequestEntityTooLarge, "too_large", format, args...)
}

func unavailable(format string, args ...any) *Error {
	return errorf(http.StatusServiceUnavailable, "unavailable", format, args...)
}

// classify gives an error its status and its code. An error of no known kind is taken for trouble with the store.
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
		return errorf(http.StatusConflict, "conflict", "%v", err)
	case errors.Is(err, flow.ErrNotFound), errors.Is(err, queue.ErrNotFound):
		return errorf(http.StatusNotFound, "not_found", "%v", err)
	case errors.Is(err, flow.ErrPrecondition), errors.Is(err, queue.ErrReplaced):
		return errorf(http.StatusPreconditionFailed, "precondition_failed", "%v", err)
	case errors.Is(err, flow.ErrNotEmpty):
		return errorf(http.StatusConflict, "not_empty", "%v", err)
	default:
		return unavailable("%v", err)
	}
}

// A Fault is an error's message and, if the error lies in a document, its position there.
type Fault struct {
	Message string `json:"error"`
	// At is a key path, such as strategy.curves[0].f.
	At   string `json:"at,omitempty"`
	Line int    `json:"line,omitempty"`
	// Cause is the message without the position.
	Cause string `json:"cause,omitempty"`
}

func faultOf(err error) *Fault {
	if located, ok := errors.AsType[*strict.Error](err); ok {
		return &Fault{Message: err.Error(), At: located.Path, Line: located.Line, Cause: located.Err.Error()}
	}
	return &Fault{Message: err.Error()}
}
