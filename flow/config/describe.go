package config

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/strategy"
)

// Describe says in sentences what the flow does to requests. The first follows the flow's name.
func (f *Compiled) Describe() []string {
	s := f.Dispatch.Strategy
	lines := []string{fmt.Sprintf("takes %v, for %s", f.Matcher, f.Address.Hosts)}
	if f.Messages != nil && f.Each == EachRequest {
		lines = append(lines, fmt.Sprintf("it also takes %v", f.Messages.Matcher))
	}
	if s.Scheduled() || f.Round != (strategy.Round{}) {
		lines = append(lines, "a round closes "+f.Round.Describe())
	}
	leave := "messages leave " + s.Describe()
	if f.MaxRate > 0 {
		leave += fmt.Sprintf(", at most %v a second", f.MaxRate)
	}
	lines = append(lines, leave)
	lines = append(lines, s.Readings()...)

	switch {
	case f.Each == EachMessage:
		lines = append(lines, "without other traffic, a message "+f.describeWait()+"; its sender's later messages stay behind it")
	case f.Reply == Ack:
		ack := fmt.Sprintf("a request gets %s once it is stored; without other traffic, its message %s", f.describeAck(), f.describeWait())
		lines = append(lines, ack, f.Order.describe())
	default:
		lines = append(lines, "without other traffic, a request "+f.describeWait()+", and then gets the upstream's answer")
	}
	switch {
	case f.Device == f.Given.Device:
	case f.carriesMQTT() && !f.DeviceLocator.InBody():
		lines = append(lines, "the client id names the device")
	case f.DeviceLocator.InBody():
		lines = append(lines, fmt.Sprintf("%v in the body names the device", f.DeviceLocator))
	default:
		lines = append(lines, fmt.Sprintf("the header %v names the device", f.DeviceLocator))
	}
	if f.fleet.Any(func(p *strategy.Profile) bool { return p.Compute > 0 }) {
		lines = append(lines, "a device's profile adds its compute time to the wait")
	}
	dropsByProfile := f.fleet.Any((*strategy.Profile).Drops)
	if dropsByProfile {
		lines = append(lines, "a device's profile may give it a dropout of its own")
	}
	if len(f.Extras.Weights) > 0 && s.Bandwidth() > 0 {
		lines = append(lines, fmt.Sprintf("requests to %v carry the weights, and wait for their upload too", f.Passing.Weights))
	}
	if f.MaxHold > 0 {
		lines = append(lines, fmt.Sprintf("after %v it is told to retry, and the retry keeps its place", f.MaxHold))
	}
	if f.Extras.Advice != "" && (s.Drops() || dropsByProfile) {
		lines = append(lines, f.advice())
	}
	return lines
}

// describeWait says what a message that arrives alone waits for.
func (f *Compiled) describeWait() string {
	s := f.Dispatch.Strategy
	var wait string
	switch {
	case s.Scheduled():
		wait = "waits for its round to close and its turn to come"
	case s.Paced():
		wait = "waits for those ahead of it"
	case s.LargestBatch() > 1:
		wait = fmt.Sprintf("waits up to %v for its batch to fill", f.maxBatchWait())
	case s.Delays():
		return "waits for its delay"
	default:
		return "is forwarded at once"
	}
	if s.Delays() {
		wait += ", then for its delay"
	}
	return wait
}

func (f *Compiled) maxBatchWait() strategy.Duration {
	return cmp.Or(f.Strategy.MaxWait, strategy.Duration(strategy.DefaultMaxWait))
}

func (o Order) describe() string {
	switch o.orDefault() {
	case BySender:
		return "the messages of one device, or else of one connection, go one at a time and in order"
	case ByFlow:
		return "all messages go one at a time and in order"
	default:
		return "messages go in parallel, and so may arrive in any order"
	}
}

func (f *Compiled) describeAck() string {
	switch {
	case !f.Address.GRPC():
		return strconv.Itoa(f.OnAck.Status)
	case f.AckReply != nil && f.AckReply.hasBody():
		return "OK"
	default:
		return "an empty OK"
	}
}

// workAllowance is what a suggested time-out leaves for the devices' own work.
const workAllowance = time.Minute

// advice returns the preset's advice. Its {wait} becomes the seconds for which the flow may keep a round's last
// message, and its {timeout} a time-out that the server could safely use.
func (f *Compiled) advice() string {
	s, text := f.Dispatch.Strategy, f.Extras.Advice
	wait := time.Duration(cmp.Or(f.Round.Timeout, f.Round.Idle))
	if s.LargestBatch() > 1 {
		wait = time.Duration(f.maxBatchWait())
	}
	devices := cmp.Or(f.Round.Messages, max(s.LargestBatch(), 10))
	planned := devices
	if !s.Paced() {
		planned = 1000 // A plan this large meets the long tail of a delay.
	}
	plan := s.Plan(planned, time.Now(), 0, strategy.Dice{})
	wait += time.Duration(max(0, plan.Seconds) * float64(time.Second))
	if f.MaxRate > 0 {
		wait += time.Duration(min(float64(devices)/f.MaxRate, 1e9) * float64(time.Second))
		text += fmt.Sprintf(" (at max_rate, for %d devices a round)", devices)
	}
	seconds := func(d time.Duration) string { return fmt.Sprintf("%.0f", math.Ceil(d.Seconds())) }
	return strings.NewReplacer("{wait}", seconds(wait), "{timeout}", seconds(wait+workAllowance)).Replace(text)
}
