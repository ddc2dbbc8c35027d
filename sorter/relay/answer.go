package relay

import (
	"iter"
	"net/http"

	"golang.org/x/net/http/httpguts"
)

const plainText = "text/plain; charset=utf-8"

// ownText returns the body of an answer in the proxy's own words.
func ownText(text string) []byte { return []byte("deviceflow: " + text + "\n") }

// An Answer is what the proxy itself says to one request: an acknowledgement, a drop or a refusal.
type Answer struct {
	// Status is an HTTP status. In the acknowledgement or the drop of a gRPC call, it is a gRPC code.
	Status int
	// Header has the fields that the flow adds. It may be nil.
	Header http.Header
	Body   []byte
	// MarkName and MarkValue are the header field that shows which kind of answer this is. They may be empty.
	MarkName, MarkValue string
	// Refusal is the zero value unless the answer is a refusal.
	Refusal Refusal

	// contentType is empty if the answer has no type, or if Header has it.
	contentType string
	// origin is the request's Origin header, or nil.
	origin []byte
}

// answer ends the request with an answer of the proxy's own.
func (r *Request) answer(a Answer) {
	a.origin = r.Lines.Get("Origin")
	r.device.Answer(a)
}

// Fields yields the header fields of the answer in HTTP, apart from the fields that frame it.
func (a *Answer) Fields() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		more := true
		add := func(name, value string) {
			if more && value != "" {
				more = yield(name, value)
			}
		}
		add("Content-Type", a.contentType)
		if a.contentType == plainText {
			add("X-Content-Type-Options", "nosniff")
		}
		add(a.MarkName, a.MarkValue)
		for name, values := range a.Header {
			add(name, values[0])
		}
		if a.allowsOrigin() {
			add("Access-Control-Allow-Origin", string(a.origin))
			add("Access-Control-Allow-Credentials", "true")
			add("Access-Control-Expose-Headers", a.MarkName)
			add("Vary", "Origin")
		}
	}
}

// allowsOrigin reports whether the answer is to let the web page that sent the request read it. These answers hold nothing
// of the upstream's, so any page may, unless the flow has its own rule.
func (a *Answer) allowsOrigin() bool {
	return a.origin != nil && a.Header.Get("Access-Control-Allow-Origin") == "" && httpguts.ValidHeaderFieldValue(string(a.origin))
}
