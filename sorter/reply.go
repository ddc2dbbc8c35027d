package sorter

import (
	"iter"
	"net/http"
	"slices"

	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/simdc/deviceflow/internal/upstream"
)

// A Reply is an answer that a flow gives in the upstream's place, to acknowledge or to drop a message.
type Reply struct {
	Status int // an HTTP status, a gRPC code, or Reset
	Header http.Header
	Body   []byte // in gRPC, the one message of a call that ends with OK
	// Standard asks for the proxy's own body in place of Body: a receipt, or a line that tells of the drop.
	Standard bool
	Copies   []Copy // protobuf fields that follow Body
}

// Reset as a Status breaks off the request with no answer.
const Reset = -1

// A Copy puts a protobuf string of the request into the reply, for clients that check whom a reply is for.
type Copy struct {
	To   []protowire.Number
	From *Locator
}

// An answer is a Reply made out for one request.
type answer struct {
	status      int
	header      http.Header // the flow's; may be nil
	contentType string      // empty for none, or if header has it
	body        []byte
	// name and value are the header field that says which kind of answer this is.
	name, value string
}

// answerFrom makes out a reply. It may read the request's body.
func (r *request) answerFrom(reply *Reply) answer {
	a := answer{status: reply.Status, header: reply.Header, body: slices.Clip(reply.Body)}
	for _, c := range reply.Copies {
		// Protobuf merges the occurrences of a message, so each field can bring its own parents.
		if field := r.value(c.From); field != nil {
			for _, number := range slices.Backward(c.To) {
				field = protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), field)
			}
			a.body = append(a.body, field...)
		}
	}
	return a
}

// acknowledgement returns the answer to give once the request's message is stored.
func (r *request) acknowledgement(reply *Reply) answer {
	a := r.answerFrom(reply)
	a.name, a.value = upstream.IDHeader, string(r.id)
	if reply.Standard {
		r.receipt = append(append(append(r.receipt[:0], `{"id":"`...), r.id...), "\"}\n"...)
		a.contentType, a.body = "application/json", r.receipt
	}
	return a
}

// drop tells a held device that its message was lost on purpose.
func (r *request) drop(reply *Reply) {
	if reply.Status == Reset {
		r.device.reset()
		return
	}
	a := r.answerFrom(reply)
	a.name, a.value = droppedHeader, "true"
	if reply.Standard {
		a.contentType, a.body = plainText, ownText(droppedText)
	}
	r.device.answer(a)
}

const plainText = "text/plain; charset=utf-8"

func ownText(text string) []byte { return []byte("deviceflow: " + text + "\n") }

// answer returns a refusal as a device gets it in HTTP.
func (r refusal) answer() answer {
	a := answer{status: r.status, contentType: plainText, body: ownText(r.text)}
	if r.passes() {
		a.name, a.value = "Retry-After", "1"
	}
	return a
}

// hasBody reports whether an HTTP answer with this status may have a body, or declare a length.
func hasBody(status int) bool {
	return status != http.StatusNoContent && status != http.StatusNotModified
}

// fields yields the header fields of an HTTP answer to r, apart from those that frame it.
func (a *answer) fields(r *request) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		more := true
		add := func(name, value string) { more = more && (value == "" || yield(name, value)) }
		add("Content-Type", a.contentType)
		if a.contentType == plainText {
			add("X-Content-Type-Options", "nosniff")
		}
		add(a.name, a.value)
		for name, values := range a.header {
			add(name, values[0])
		}

		// These answers hold nothing of the upstream's, so any page may read them.
		origin := r.lines.Get("Origin")
		if origin != nil && a.header.Get("Access-Control-Allow-Origin") == "" && httpguts.ValidHeaderFieldValue(string(origin)) {
			add("Access-Control-Allow-Origin", string(origin))
			add("Access-Control-Allow-Credentials", "true")
			add("Access-Control-Expose-Headers", a.name)
			add("Vary", "Origin")
		}
	}
}
