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

// defaultPlanned is the size of a preview for a flow that gives none.
const defaultPlanned = 10_000

// A Preview is the answer to POST /v1/plan. For a draft, a fault is a result like any other.
type Preview struct {
	Fault *Fault `json:"fault,omitempty"` // if it is set, nothing else is

	Plan    *strategy.Plan `json:"plan,omitempty"`
	Summary string         `json:"summary,omitempty"`
	Flow    *flow.Flow     `json:"flow,omitempty"`
	YAML    string         `json:"yaml,omitempty"`
}

func (f flows) plan(w http.ResponseWriter, r *http.Request) (any, error) {
	body, err := readFlow(w, r)
	if err != nil {
		return nil, err
	}
	preview, err := f.preview(body, r.URL.Query().Get("messages"))
	if err != nil {
		return Preview{Fault: faultOf(err)}, nil
	}
	return preview, nil
}

func (f flows) preview(body []byte, messages string) (*Preview, error) {
	draft := flow.Flow{ID: "draft"}
	document, err := strict.Decode("body", body, &draft)
	if err != nil {
		return nil, err
	}
	var s *strategy.Strategy
	var dice strategy.Dice
	confined, err := f.Confine(draft)
	if err == nil {
		s, dice, err = f.Strategy(confined)
	}
	if fault, ok := errors.AsType[*flow.ConfigError](err); ok {
		return nil, document.Locate(withoutQuote(fault.Err))
	}
	n := uint64(cmp.Or(draft.Round.Messages, s.Recorded(), defaultPlanned))
	if messages != "" {
		if n, err = number("messages", messages, 1, 1e15); err != nil {
			return nil, err
		}
	}
	text, err := strict.Encode(draft)
	return &Preview{Plan: new(s.Plan(int(n), time.Now(), 0, dice)), Summary: s.Describe(), Flow: &draft, YAML: string(text)}, err
}
