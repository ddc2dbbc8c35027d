package api

import (
	"cmp"
	"reflect"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/profile"
	"github.com/simdc/deviceflow/internal/strict"
)

// Links are the keys of a flow file that give senders their links. A running proxy cannot change them.
type Links struct {
	Network  flow.Network `json:"network,omitzero"`
	Profiles string       `json:"profiles,omitempty"`
}

// A draft is a flow that is being written, with the links that are to go into the same file.
type draft struct {
	flow  flow.Flow
	links Links

	document *strict.Document
	// key is the flow's place in the document. It is empty if the flow is the whole document.
	key string
}

// readDraft reads a flow alone, or a flow file that has one flow. A flow without an id gets the given one.
func readDraft(body []byte, id string) (d draft, err error) {
	var file struct {
		flow.Flow
		Links
		Flows []flow.Flow `json:"flows"`
	}
	if d.document, err = strict.Decode("body", body, &file); err != nil {
		return d, err
	}
	d.flow, d.links = file.Flow, file.Links
	if file.Flows != nil {
		if d.flow, err = onlyFlow(file.Flow, file.Flows); err != nil {
			return d, d.document.Locate(err)
		}
		d.key = "flows[0]"
	}
	d.flow.ID = cmp.Or(d.flow.ID, id)
	return d, nil
}

// onlyFlow returns the one flow of a file, with what it inherits from the keys at the file's top.
func onlyFlow(top flow.Flow, flows []flow.Flow) (flow.Flow, error) {
	if len(flows) != 1 {
		return top, strict.Errorf("flows", "has %d flows, and a draft is one; keep only that one", len(flows))
	}
	inherited := flow.Flow{Upstream: top.Upstream, UpstreamHost: top.UpstreamHost, UpstreamTLS: top.UpstreamTLS, Device: top.Device}
	if !reflect.DeepEqual(top, inherited) {
		return top, strict.Errorf("flows", "can have only upstream, device, network and profiles beside it; move other keys into the flow")
	}
	f := flows[0]
	if len(f.Upstream) == 0 {
		f.Upstream = top.Upstream
		f.UpstreamHost = cmp.Or(f.UpstreamHost, top.UpstreamHost)
		f.UpstreamTLS = cmp.Or(f.UpstreamTLS, top.UpstreamTLS)
	}
	f.Device = cmp.Or(f.Device, top.Device)
	return f, nil
}

// locate places an error about one of the flow's keys in the draft's text.
func (d draft) locate(err error) error {
	return d.document.Locate(strict.At(d.key, redactFileContents(err)))
}

// describeLinks checks the draft's network, and says what it would do. The profiles' file is not read.
func (d draft) describeLinks() ([]string, error) {
	if d.links.Network == (flow.Network{}) {
		return nil, nil
	}
	fleet, err := profile.NewFleet(d.links.Network, nil)
	if err != nil {
		return nil, d.document.Locate(strict.At("network", err))
	}
	return fleet.Describe(), nil
}

// encode returns the draft as a flow file, and as the shortest text that readDraft takes for it.
func (d draft) encode() (file, shortest []byte, err error) {
	file, err = strict.Encode(struct {
		Links
		Flows []flow.Flow `json:"flows"`
	}{d.links, []flow.Flow{d.flow}})
	if err != nil || d.links != (Links{}) {
		return file, file, err
	}
	shortest, err = strict.Encode(d.flow)
	return file, shortest, err
}
