package relay

import (
	"net/http"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/sorter/match"
)

const (
	droppedHeader = "X-Deviceflow-Dropped"
	// DroppedText tells a device why its message is lost.
	DroppedText = "dropped by the flow's strategy"
)

// A Reply is an answer that a flow gives in the upstream's place, to acknowledge or to drop a message.
type Reply struct {
	Status int // an HTTP status, a gRPC code, or Reset
	Header http.Header
	// Body is the answer's body. In gRPC it is the one message of a call that ends with OK.
	Body []byte
	// Standard asks for the proxy's own body in place of Body: a receipt, or a line that tells of the drop.
	Standard bool
	// Copies are protobuf fields that follow Body.
	Copies []Copy
}

// Reset as a Status breaks off the request with no answer.
const Reset = -1

// A Copy puts a protobuf string of the request into the reply, for clients that check whom a reply is for.
type Copy struct {
	To   []protowire.Number
	From *match.Locator
}

// answerFrom fills in a reply for this request. It may read the request's body.
func (r *Request) answerFrom(reply *Reply) Answer {
	a := Answer{Status: reply.Status, Header: reply.Header, Body: slices.Clip(reply.Body)}
	for _, c := range reply.Copies {
		field := r.candidate.Value(c.From)
		if field == nil {
			continue
		}
		// Protobuf merges the occurrences of a message, so each field can bring its own parents.
		for _, number := range slices.Backward(c.To) {
			field = protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), field)
		}
		a.Body = append(a.Body, field...)
	}
	return a
}

// acknowledgement returns the answer to give once the request's message is stored.
func (r *Request) acknowledgement(reply *Reply) Answer {
	a := r.answerFrom(reply)
	a.MarkName, a.MarkValue = upstream.IDHeader, string(r.id)
	if reply.Standard {
		r.receipt = append(r.receipt[:0], `{"id":"`...)
		r.receipt = append(r.receipt, r.id...)
		r.receipt = append(r.receipt, "\"}\n"...)
		a.contentType = "application/json"
		a.Body = r.receipt
	}
	return a
}

// drop tells a held device that its message was lost on purpose.
func (r *Request) drop(reply *Reply) {
	if reply.Status == Reset {
		r.device.Reset()
		return
	}
	a := r.answerFrom(reply)
	a.MarkName, a.MarkValue = droppedHeader, "true"
	if reply.Standard {
		a.contentType = plainText
		a.Body = ownText(DroppedText)
	}
	r.answer(a)
}
