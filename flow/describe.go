package flow

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/strategy"
)

// Describe says in lines of text what the proxy does to requests.
func (p *Proxy) Describe() []string {
	const most = 10
	var lines []string
	flows := p.catalog.Load().flows
	for _, f := range flows[:min(len(flows), most)] {
		s := f.settings.Load()
		if err := f.stopped(); err != nil {
			lines = append(lines, fmt.Sprintf("Note: %v.", err))
			continue
		}
		if s.record.Draining {
			lines = append(lines, fmt.Sprintf("Flow %s is no longer in the file. It takes no requests, and goes once it is empty.", f.id))
			continue
		}
		lines = append(lines, fmt.Sprintf("Flow %s %s", f.id, strings.Join(s.describe(), "\n  - ")))
	}
	if len(flows) > most {
		lines = append(lines, fmt.Sprintf("And %d more flows: see `deviceflow flows list`.", len(flows)-most))
	}
	passTo := p.latest().upstream.Hosts
	switch {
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

// describe says in sentences what the flow does to requests.
func (f *compiled) describe() []string {
	s := f.dispatch.Strategy
	lines := []string{fmt.Sprintf("takes %v, for %s", f.matcher, f.address.Hosts)}
	if s.Scheduled() || f.Round != (strategy.Round{}) {
		lines = append(lines, "a round closes "+f.Round.Describe())
	}
	leave := "messages leave " + s.Describe()
	if f.MaxRate > 0 {
		leave += fmt.Sprintf(", at most %v a second", f.MaxRate)
	}

	wait := "is forwarded at once"
	switch {
	case s.Scheduled():
		wait = "waits for its round to close and its turn to come"
	case s.Paced():
		wait = "waits for those ahead of it"
	case s.LargestBatch() > 1:
		wait = fmt.Sprintf("waits up to %v for its batch to fill", cmp.Or(f.Strategy.MaxWait, strategy.Duration(strategy.DefaultMaxWait)))
	}
	if s.Delays() {
		wait = strings.Replace(wait+", then for its delay", "is forwarded at once, then", "waits", 1)
	}
	lone := "a lone request " + wait + ", and then gets the upstream's answer"
	if f.Reply == Ack {
		lone = fmt.Sprintf("a lone request gets %s once it is stored; its message %s", f.describeAck(), wait)
	}
	lines = append(lines, leave, lone)
	if f.Reply == Ack {
		lines = append(lines, orderPhrases[f.Order.orDefault()])
	}
	if f.Device != f.given.Device {
		lines = append(lines, "the header X-Device-Id names the device")
	}
	if f.MaxHold > 0 {
		lines = append(lines, fmt.Sprintf("after %v it is told to retry, and the retry keeps its place", f.MaxHold))
	}
	if f.preset.Advice != "" && s.Drops() {
		lines = append(lines, f.fillIn(f.preset.Advice))
	}
	return lines
}

var orderPhrases = map[Order]string{
	BySender:  "the messages of one device, or else of one connection, go one at a time and in order",
	ByFlow:    "all messages go one at a time and in order",
	Unordered: "messages go in parallel, and so may arrive in any order",
}

func (f *compiled) describeAck() string {
	switch {
	case !f.address.GRPC():
		return strconv.Itoa(f.ackReply.Status)
	case f.AckReply != nil && f.AckReply.hasBody():
		return "OK"
	}
	return "an empty OK"
}

// workAllowance is what a suggested time-out leaves for the devices' own work.
const workAllowance = time.Minute

// fillIn puts the flow's figures into a preset's advice.
func (f *compiled) fillIn(advice string) string {
	s := f.dispatch.Strategy
	wait := time.Duration(cmp.Or(f.Round.Timeout, f.Round.Idle))
	if s.LargestBatch() > 1 {
		wait = time.Duration(cmp.Or(f.Strategy.MaxWait, strategy.Duration(strategy.DefaultMaxWait)))
	}
	cohort := cmp.Or(f.Round.Messages, max(s.LargestBatch(), 10))
	planned := cohort
	if !s.Paced() {
		planned = 1000 // enough to meet a delay's stragglers
	}
	wait += time.Duration(max(0, s.Plan(planned, time.Now(), 0, strategy.Dice{}).Seconds) * float64(time.Second))
	if f.MaxRate > 0 {
		wait += time.Duration(min(float64(cohort)/f.MaxRate, 1e9) * float64(time.Second))
		advice += fmt.Sprintf(" (at max_rate, for %d devices a round)", cohort)
	}
	seconds := func(d time.Duration) string { return fmt.Sprintf("%.0f", math.Ceil(d.Seconds())) }
	return strings.NewReplacer("{wait}", seconds(wait), "{timeout}", seconds(wait+workAllowance)).Replace(advice)
}
