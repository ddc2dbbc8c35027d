package flow

import (
	"cmp"
	"strings"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sorter"
)

// compileReply compiles how devices are answered, and the keys that belong to one way of doing that.
func (f *compiled) compileReply() (err error) {
	if err := f.checkReply(); err != nil {
		return err
	}
	grpc := f.address.GRPC()
	if f.ackReply, err = f.AckReply.compileAck(grpc); err != nil {
		return strict.At("ack_reply", err)
	}
	if f.dropReply, err = f.DropReply.compileDrop(grpc); err != nil {
		return strict.At("drop_reply", err)
	}
	f.retries, err = f.Retry.compile(grpc)
	return strict.At("retry", err)
}

var orders = map[Order]dispatcher.Order{BySender: dispatcher.BySender, ByFlow: dispatcher.ByFlow, Unordered: dispatcher.Unordered}

func (o Order) orDefault() Order { return cmp.Or(Order(strings.ToLower(string(o))), BySender) }

func (f *compiled) checkReply() error {
	const neverRetried = "needs `reply: ack`: a held request is never retried"
	_, knownOrder := orders[f.Order.orDefault()]
	switch hold := f.Reply == Hold; {
	case !hold && f.Reply != Ack:
		return strict.Errorf("reply", "must be hold or ack, not %q", f.Reply)
	case !knownOrder:
		return strict.Errorf("order", "must be sender, flow or none, not %q", f.Order)
	case hold && f.Order != "" && f.Order.orDefault() != Unordered:
		return strict.Errorf("order", "needs `reply: ack`: a held device sets its own order, by waiting for each answer")
	case f.MaxAttempts < 0:
		return strict.Errorf("max_attempts", "must be 1 or more, not %d", f.MaxAttempts)
	case hold && f.MaxAttempts > 0:
		return strict.Errorf("max_attempts", neverRetried)
	case hold && f.Retry.Statuses != nil:
		return strict.Errorf("retry", neverRetried)
	case hold && f.AckReply != nil:
		return strict.Errorf("ack_reply", "needs `reply: ack`: a held request gets the upstream's answer")
	case !hold && f.DropReply != nil:
		return strict.Errorf("drop_reply", "needs `reply: hold`: with ack, the device has had its answer before the drop")
	case f.MaxHold < 0 || !hold && f.MaxHold > 0:
		return strict.Errorf("max_hold", "must be positive, and needs `reply: hold`")
	case f.ResendPause < 0 || !hold && f.ResendPause > 0:
		return strict.Errorf("resend_pause", "must be positive, and needs `reply: hold`")
	}
	return nil
}

// fits checks that this process can hold the requests that a round or batch waits for.
func (c *compiler) fits(f *compiled) error {
	key, needed := "round.messages", f.Round.Messages
	if s := f.dispatch.Strategy; !s.Scheduled() && (needed == 0 || s.LargestBatch() < needed) {
		key, needed = "strategy.batches", s.LargestBatch()
	}
	switch {
	case f.Reply != Hold:
	case needed > c.share.held && !f.address.GRPC():
		return strict.Errorf(key, "%d requests cannot be held at once, because the limit on open files allows %d; raise it (ulimit -n), or use `reply: ack`", needed, c.share.held)
	case needed > f.Limits.Held:
		return strict.Errorf(key, "%d requests cannot be held at once, because limits.held is %d", needed, f.Limits.Held)
	}
	return nil
}

// checkDistinct checks that each flow has an id and some requests of its own.
func checkDistinct(flows []*compiled) error {
	ids, all := map[string]int{}, make([]placed, len(flows))
	for i, f := range flows {
		if first, repeated := ids[f.ID]; repeated {
			return strict.At(flowKey(i), strict.Errorf("id", "%s is already the id of %s", f.ID, flowKey(first)))
		}
		ids[f.ID], all[i] = i, placed{record{Flow: f.Flow}, f.matcher}
	}
	if i := sorter.FirstHidden(matchersOf(all)); i >= 0 {
		return strict.At(flowKey(i), checkVisible(all[:i+1], i))
	}
	return nil
}
