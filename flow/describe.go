package flow

import (
	"fmt"
	"strings"
)

// maxDescribed is how many flows Describe speaks of.
const maxDescribed = 10

// Describe says in lines of text what the proxy does to requests.
func (p *Proxy) Describe() []string {
	var lines []string
	if fleet := p.catalog.compiler().Fleet; fleet != nil {
		lines = fleet.Describe()
	}
	flows := p.catalog.snapshot().flows
	for _, f := range flows[:min(len(flows), maxDescribed)] {
		lines = append(lines, f.describe())
	}
	if more := len(flows) - maxDescribed; more > 0 {
		lines = append(lines, fmt.Sprintf("And %d more flows: see `deviceflow flows list`.", more))
	}
	shared := p.catalog.compiler().Upstream
	passTo := shared.Hosts
	switch {
	case shared.Opaque():
		return append(lines, fmt.Sprintf("The bytes of each connection are copied to and from %s.", passTo))
	case shared.MQTT() && len(flows) == 0:
		return append(lines, fmt.Sprintf("There is no flow yet, so all of MQTT passes through to %s.", passTo))
	case shared.MQTT():
		return append(lines, fmt.Sprintf("The rest of MQTT passes through to %s.", passTo))
	case passTo == "" && len(flows) == 0:
		return append(lines, "There is no flow or upstream yet, so requests get 404.")
	case passTo == "":
		return append(lines, "Other requests get 404.")
	case len(flows) == 0:
		return append(lines, fmt.Sprintf("There is no flow yet, so all requests pass through to %s.", passTo))
	default:
		return append(lines, fmt.Sprintf("Other requests pass through to %s.", passTo))
	}
}

func (f *runningFlow) describe() string {
	if err := f.damageErr(); err != nil {
		return fmt.Sprintf("Note: %v.", err)
	}
	s := f.settings()
	if s.record.Draining {
		return fmt.Sprintf("Flow %s is no longer in the file. It takes no requests, and goes once it is empty.", f.id)
	}
	return fmt.Sprintf("Flow %s %s", f.id, strings.Join(s.Describe(), "\n  - "))
}
