package api

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/strategy"
)

// defaultPreviewSize is the number of messages in a preview, if neither the call nor the flow gives one.
const defaultPreviewSize = 10_000

// A Preview is the answer to POST /v1/plan. The flow is only a draft, so a fault in it is a result and not an error.
type Preview struct {
	// If Fault is set, there is no plan. The draft itself is still there, unless it could not be read.
	Fault *Fault `json:"fault,omitempty"`

	Plan    *strategy.Plan `json:"plan,omitempty"`
	Summary string         `json:"summary,omitempty"`
	// Readings say how each trace was read, and what the draft's network would do.
	Readings []string `json:"readings,omitempty"`

	Flow *flow.Flow `json:"flow,omitempty"`
	Links
	// YAML is the flow alone, unless the draft has links. File is always a whole flow file.
	YAML string `json:"yaml,omitempty"`
	File string `json:"file,omitempty"`
}

func (h flowHandlers) plan(w http.ResponseWriter, r *http.Request) (any, error) {
	body, err := readFlow(w, r)
	if err != nil {
		return nil, err
	}
	var preview Preview
	if err := h.fillPreview(&preview, r, body); err != nil {
		preview.Fault = faultOf(err)
	}
	return preview, nil
}

// fillPreview plans one round of the draft in a request's body. After an error, the preview has what came before it.
func (h flowHandlers) fillPreview(preview *Preview, r *http.Request, body []byte) error {
	d, err := readDraft(body, cmp.Or(r.URL.Query().Get("id"), "draft"))
	if err != nil {
		return err
	}
	file, shortest, err := d.encode()
	if err != nil {
		return err
	}
	*preview = Preview{Flow: &d.flow, Links: d.links, YAML: string(shortest), File: string(file)}

	var compiled *strategy.Strategy
	var dice strategy.Dice
	confined, err := h.proxy.Confine(d.flow)
	if err == nil {
		compiled, dice, err = h.proxy.Strategy(confined)
	}
	if fault, ok := errors.AsType[*flow.ConfigError](err); ok {
		return d.locate(fault.Err)
	}
	if err != nil {
		return err
	}
	links, err := d.describeLinks()
	if err != nil {
		return err
	}

	roundSize := cmp.Or(d.flow.Round.Messages, compiled.Recorded(), defaultPreviewSize)
	messages, err := queryNumber(r, "messages", uint64(roundSize), 1, 1e15)
	if err != nil {
		return err
	}
	preview.Plan = new(compiled.Plan(int(messages), time.Now(), 0, dice))
	preview.Summary = compiled.Describe()
	preview.Readings = append(compiled.Readings(), links...)
	return nil
}
