//go:build linux

package soak

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
)

// disturbanceWindow is how far from a disturbance a connection may break, and a held request's fate be forgotten.
const disturbanceWindow = 5 * time.Second

// An account has what the ledger makes of one kind. The proxy's counts must lie between least and
// most, which differ because a device cannot know what became of a try that had no answer.
type account struct {
	kind         *kind
	messages     []message
	breaks       []breakage
	disturbances []time.Time
	fault        func(format string, args ...any)

	least, most           rig.Counts
	served, lost, repeats int
	cutOff                int // messages that went down with their stream, as they may
}

// audit checks every message, and the last counts of every flow. It returns a table.
func (l *ledger) audit(flows map[string]flow.Status) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(w, "\tmessages\tserved\tlost\tcut off\trepeats\treceived\tdelivered\tdropped\tfailed\tabandoned\t")
	for _, k := range kinds {
		a, counts := l.account(k), flows[k.id].Counts
		switch {
		case k.inStream():
			a.addStreamed()
		case k.reply == ack:
			a.addAcknowledged()
		default:
			a.addForwarded()
		}
		manyRepeats := !k.inStream() && a.repeats > len(a.messages)/20 // In a stream, only the device's own resends may repeat.
		if *duration >= longRun && (a.served < len(a.messages)/3 || manyRepeats) {
			l.fault("of %d messages, %s served only %d or repeated too many, %d", len(a.messages), k.id, a.served, a.repeats)
		}
		fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%d\t%d\t", k.id, len(a.messages), a.served, a.lost, a.cutOff, a.repeats)
		if k.reply == pass {
			fmt.Fprint(w, "\t\t\t\t\t") // Empty cells keep the columns going.
		} else {
			a.compare(counts)
			fmt.Fprintf(w, "%d\t%d\t%d\t%d\t%d\t", counts.Received, counts.Delivered, counts.Dropped, counts.Failed, counts.Abandoned)
		}
		fmt.Fprintln(w)
	}
	_ = w.Flush() // into memory
	return text.String()
}

func (l *ledger) account(k *kind) *account {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := &account{kind: k, disturbances: slices.Clone(l.disturbances), fault: l.fault}
	for _, m := range l.messages {
		if m.kind == k {
			a.messages = append(a.messages, *m)
		}
	}
	for _, b := range l.breaks {
		if b.kind == k {
			a.breaks = append(a.breaks, b)
		}
	}
	return a
}

func (a *account) disturbed(m *message) bool { return a.disturbedBetween(m.ended, m.ended) }

func (a *account) disturbedBetween(from, to time.Time) bool {
	i, _ := slices.BinarySearchFunc(a.disturbances, from.Add(-disturbanceWindow), time.Time.Compare)
	return i < len(a.disturbances) && a.disturbances[i].Before(to.Add(disturbanceWindow))
}

// heard has the devices of which anything ever arrived. A lossy flow drops the others.
func (a *account) heard() map[int]bool {
	heard := map[int]bool{}
	for _, m := range a.messages {
		heard[m.device] = heard[m.device] || m.arrivals > 0
	}
	return heard
}

// addAcknowledged requires each acknowledged message at the upstream, unless the flow drops its device.
func (a *account) addAcknowledged() {
	heard := a.heard()
	for i := range a.messages {
		m := &a.messages[i]
		acks := m.tries[acknowledged]
		least, most := uint64(max(acks, min(m.arrivals, 1))), uint64(acks+m.tries[unknown]+m.tries[broken])
		a.least.Received += least
		a.most.Received += most
		if m.tries[broken] > 0 && !a.disturbed(m) {
			a.fault("%v was broken off at %s for no reason", m, m.ended.Format(time.TimeOnly))
		}
		switch {
		case a.kind.lossy && !heard[m.device]:
			a.least.Dropped += least
			a.most.Dropped += most
		case uint64(m.taken) < least:
			a.lost++
			a.fault("%v is lost: acknowledged %d times as %q, and taken by the upstream %d times", m, acks, m.id, m.taken)
		case least > most:
			a.fault("%v arrived, though it was never sent whole", m)
		case m.unwanted: // it failed, and was purged
			a.least.Abandoned += least
			a.most.Abandoned += most
		default:
			a.least.Delivered += least
			a.most.Delivered += most
			a.served += min(acks, 1)
			a.repeats += max(0, m.taken-int(most))
		}
	}
}

// addForwarded requires that no try reached the upstream twice, nor one that was dropped or cut short.
func (a *account) addForwarded() {
	for i := range a.messages {
		m := &a.messages[i]
		answers, open := m.tries[echoed]+m.tries[toldBusy], m.tries[unknown]+m.tries[broken]
		if m.arrivals < answers || m.arrivals > answers+m.tries[unreachable]+open {
			a.fault("%v arrived %d times, after tries with the outcomes %v", m, m.arrivals, m.tries)
		}
		a.served += m.tries[echoed]
		add := func(c *rig.Counts, unsure int) {
			c.Received += uint64(answers + m.tries[dropped] + m.tries[unreachable] + unsure)
			c.Delivered += uint64(min(answers+unsure, m.arrivals))
			c.Dropped += uint64(m.tries[dropped] + unsure)
			c.Failed += uint64(m.tries[unreachable] + unsure)
			c.Abandoned += uint64(unsure)
		}
		add(&a.most, open)
		if a.disturbed(m) {
			a.most.Abandoned += uint64(answers + m.tries[dropped] + m.tries[unreachable])
		} else {
			add(&a.least, 0)
		}
	}
}

// addStreamed requires each message at the upstream once, unless the flow drops its device. A message may be missing only if
// its stream broke before the device had word of it, and may be repeated only if it was sent again at QoS 1.
func (a *account) addStreamed() {
	for _, b := range a.breaks {
		if !a.disturbedBetween(b.at.Add(-a.kind.longestPause()), b.at) { // A sender notices a break only at its next burst.
			a.fault("a stream of %s was broken off at %s for no reason: %v", a.kind.id, b.at.Format(time.TimeOnly), b.err)
		}
	}
	heard := a.heard()
	for i := range a.messages {
		m := &a.messages[i]
		sendings := m.tries[echoed] + m.tries[confirmed] + m.tries[entrusted] + m.tries[unknown]
		disturbed, dropped := a.disturbedBetween(m.began, m.ended), a.kind.lossy && !heard[m.device]
		owed := m.tries[echoed]+m.tries[confirmed] > 0 || m.tries[entrusted] > 0 && !disturbed
		switch {
		case m.arrivals == 0 && owed && !dropped:
			a.lost++
			a.fault("%v is lost, after tries with the outcomes %v until %s", m, m.tries, m.ended.Format(time.TimeOnly))
		case m.arrivals > sendings, m.arrivals > 1 && a.kind.qos != 1:
			a.fault("%v arrived %d times, after tries with the outcomes %v until %s", m, m.arrivals, m.tries, m.ended.Format(time.TimeOnly))
		case m.arrivals > 0 && m.tries[confirmed] > 0 && a.kind.protocol != mqtt:
			a.fault("%v had no echo, though its stream ended cleanly", m)
		}
		a.served += min(m.arrivals, 1)
		a.repeats += max(m.arrivals-1, 0)
		if m.arrivals == 0 && !owed && !dropped {
			a.cutOff++
		}

		switch {
		case disturbed: // A proxy that has forgotten a message counts its resend anew.
			a.addUnsure(sendings, sendings, dropped)
		case m.tries[unknown] > 0: // A resend is counted only if the sending before it was abandoned.
			a.addUnsure(sendings, 1, dropped)
		default:
			addFate(&a.least, 1, dropped)
			addFate(&a.most, 1, dropped)
			a.least.Received++
			a.most.Received++
		}
	}
}

// addUnsure allows for sendings of which any may have come to nothing, and some may have been delivered or dropped.
func (a *account) addUnsure(sendings, fates int, dropped bool) {
	a.most.Received += uint64(sendings)
	a.most.Failed += uint64(sendings)
	a.most.Abandoned += uint64(sendings)
	addFate(&a.most, fates, dropped)
	if dropped { // The device may merely have had no luck.
		addFate(&a.most, fates, false)
	}
}

func addFate(c *rig.Counts, n int, dropped bool) {
	if dropped {
		c.Dropped += uint64(n)
	} else {
		c.Delivered += uint64(n)
	}
}

func (a *account) compare(c rig.Counts) {
	within := func(name string, count, least, most uint64) {
		if count < least || count > most {
			a.fault("%s counts %d as %s, and the ledger from %d to %d", a.kind.id, count, name, least, most)
		}
	}
	within("received", c.Received, a.least.Received, a.most.Received)
	within("delivered", c.Delivered, a.least.Delivered, a.most.Delivered)
	within("dropped", c.Dropped, a.least.Dropped, a.most.Dropped)
	within("failed", c.Failed, a.least.Failed, a.most.Failed)
	within("abandoned", c.Abandoned, a.least.Abandoned, a.most.Abandoned)
}
