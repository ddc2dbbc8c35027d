package api

import (
	"fmt"
	"net/http"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/simdc/deviceflow/flow"
)

// Commanded is the answer to a command: the flow as it is afterwards, and what the command did.
type Commanded struct {
	flow.Status
	// Done is a sentence for people.
	Done string `json:"done"`
}

// command returns the endpoint that gives a flow a command.
func (h flowHandlers) command(command flow.Command) endpoint {
	return func(w http.ResponseWriter, r *http.Request) (any, error) {
		id := r.PathValue("id")
		before, err := h.proxy.Flow(r.Context(), id)
		if err != nil {
			return nil, err
		}
		if err := h.proxy.Do(r.Context(), id, command); err != nil {
			return nil, err
		}
		after, err := h.status(w, r)
		return Commanded{Status: after, Done: describeCommand(command, before, after)}, err
	}
}

// describeCommand says what a command did. Its counts leave out the messages that came while it was carried out.
func describeCommand(command flow.Command, before, after flow.Status) string {
	switch command {
	case flow.Pause:
		if before.Paused {
			return "The flow was paused already."
		}
		return "The flow is paused. It still takes messages."
	case flow.Resume:
		if !before.Paused {
			return "The flow was not paused."
		}
		return "The flow goes on."
	case flow.Flush:
		return describeFlush(before)
	default:
		return describeClose(before, after)
	}
}

func describeFlush(before flow.Status) string {
	done := "No message was waiting for its time."
	if due := before.Shelved - min(before.Shelved, before.Retrying); due > 0 {
		done = "The flush has made " + countMessages(due) + " due now."
	}
	if before.Retrying > 0 {
		done += " It does not hasten the " + countMessages(before.Retrying) + " waiting for another attempt."
	}
	return done
}

func describeClose(before, after flow.Status) string {
	var done string
	switch {
	case after.Round > before.Round:
		done = fmt.Sprintf("Round %d is closed, with %s.", before.Round, countMessages(before.RoundMessages))
	case before.Unscheduled > 0:
		done = "A batch of " + countMessages(before.Unscheduled) + " is due now."
	default:
		return "Nothing was closed, because no message was waiting for its round or batch."
	}
	if after.Paused {
		done += " Nothing leaves until the flow is resumed."
	}
	return done
}

func countMessages(n uint64) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(n), "message", "")
}
