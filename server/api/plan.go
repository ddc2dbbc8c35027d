package api

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/strategy"
)

// defaultPreviewSize is the number of messages in a preview, if neither the call nor the flow gives one.
const defaultPreviewSize = 10_000

// A Preview is the answer to POST /v1/plan. The flow is only a draft, so a fault in it is a result and not an error.
type Preview struct {
	// If Fault is set, no other field is.
	Fault *Fault `json:"fault,omitempty"`

	Plan    *strategy.Plan `json:"plan,omitempty"`
	Summary string         `json:"summary,omitempty"`
	// Readings say how each trace was read.
	Readings []string   `json:"readings,omitempty"`
	Flow     *flow.Flow `json:"flow,omitempty"`
	YAML     string     `json:"yaml,omitempty"`
}

func (h flowHandlers) plan(w http.ResponseWriter, r *http.Request) (any, error) {
	body, err := readFlow(w, r)
	if err != nil {
		return nil, err
	}
	preview, err := h.preview(r, body)
	if err != nil {
		return Preview{Fault: faultOf(err)}, nil
	}
	return preview, nil
}

// preview plans one round of the draft flow in a request's body.
func (h flowHandlers) preview(r *http.Request, body []byte) (*Preview, error) {
	draft := flow.Flow{ID: "draft"}
	document, err := strict.Decode("body", body, &draft)
	if err != nil {
		return nil, err
	}
	var compiled *strategy.Strategy
	var dice strategy.Dice
	confined, err := h.proxy.Confine(draft)
	if err == nil {
		compiled, dice, err = h.proxy.Strategy(confined)
	}
	if fault, ok := errors.AsType[*flow.ConfigError](err); ok {
		return nil, document.Locate(redactFileContents(fault.Err))
	}
	if err != nil {
		return nil, err
	}

	recorded := compiled.Recorded()
	roundSize := cmp.Or(draft.Round.Messages, recorded, defaultPreviewSize)
	messages, err := queryNumber(r, "messages", uint64(roundSize), 1, 1e15)
	if err != nil {
		return nil, err
	}
	text, err := strict.Encode(draft)
	if err != nil {
		return nil, err
	}
	plan := compiled.Plan(int(messages), time.Now(), 0, dice)
	return &Preview{Plan: &plan, Summary: compiled.Describe(), Readings: compiled.Readings(), Flow: &draft, YAML: string(text)}, nil
}
