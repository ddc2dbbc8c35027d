package flow

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/sorter"
)

func (f *compiled) checkReply() error {
	switch {
	case f.Reply != Hold && f.Reply != Ack:
		return strict.Errorf("reply", "must be hold or ack, not %q", f.Reply)
	case f.MaxAttempts < 0:
		return strict.Errorf("max_attempts", "must be 1 or more, not %d", f.MaxAttempts)
	case f.Reply == Hold && f.MaxAttempts > 0:
		return strict.Errorf("max_attempts", "needs `reply: ack`: a held request is never retried")
	case f.Reply == Ack && f.DropReply != "":
		return strict.Errorf("drop_reply", "needs `reply: hold`: with ack, the device has had its answer before the drop")
	case f.MaxHold < 0 || f.Reply == Ack && f.MaxHold > 0:
		return strict.Errorf("max_hold", "must be positive, and needs `reply: hold`")
	}
	return strict.At("drop_reply", f.readDropReply())
}

func (f *compiled) readDropReply() error {
	switch {
	case strings.EqualFold(f.DropReply, "reset"):
		f.dropStatus = sorter.Reset
	case f.address.GRPC():
		code, known := upstream.ParseCode(cmp.Or(f.DropReply, upstream.Aborted.String()))
		if !known {
			return fmt.Errorf("must be a gRPC code such as ABORTED, or reset, not %q", f.DropReply)
		}
		f.dropStatus = int(code)
	default:
		f.dropStatus, _ = strconv.Atoi(cmp.Or(f.DropReply, "503"))
		if f.dropStatus < 200 || f.dropStatus > 599 {
			return fmt.Errorf("must be a status from 200 to 599, or reset, not %q", f.DropReply)
		}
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

// checkVisible checks that no earlier flow wholly hides flows[i], and that it hides no later one.
func checkVisible(flows []*compiled, i int) error {
	for j, other := range flows {
		switch {
		case j < i && other.matcher.Hides(flows[i].matcher):
			return strict.Errorf("match", "flow %s comes first and takes all these requests (%v); put the narrower flow first", other.ID, other.matcher)
		case j > i && flows[i].matcher.Hides(other.matcher):
			return strict.Errorf("match", "this would take all the requests of flow %s, which comes later", other.ID)
		}
	}
	return nil
}

// checkDistinct checks that each flow has an id and some requests of its own.
func checkDistinct(flows []*compiled) error {
	ids, matchers := map[string]int{}, make([]*sorter.Matcher, len(flows))
	for i, f := range flows {
		if first, repeated := ids[f.ID]; repeated {
			return strict.At(flowKey(i), strict.Errorf("id", "%s is already the id of %s", f.ID, flowKey(first)))
		}
		ids[f.ID], matchers[i] = i, f.matcher
	}
	if i := sorter.FirstHidden(matchers); i >= 0 {
		return strict.At(flowKey(i), checkVisible(flows[:i+1], i))
	}
	return nil
}
