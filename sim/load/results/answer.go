package results

import (
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/internal/upstream"
)

// An answer is how a request ended.
type answer struct {
	status status
	ok     bool
	// unanswered says that the request was broken off because its sender was stopped.
	unanswered bool
	// kind and reason say what went wrong, unless the answer is ok or unanswered.
	kind, reason string
}

// A status is an answer in its protocol's words. Its zero value means that no whole answer came.
type status struct {
	http int
	code string
}

// String returns the status as a key of `statuses`, such as 503 or UNAVAILABLE.
func (s status) String() string {
	if s.code != "" {
		return s.code
	}
	return strconv.Itoa(s.http)
}

// label returns the status for a table, such as HTTP 503.
func (s status) label() string {
	switch {
	case s == status{}: // A proxy has passed the message on in a protocol that has no answers.
		return "delivered"
	case s.code == "":
		return "HTTP " + s.String()
	}
	if code, isGRPC := upstream.ParseCode(s.code); isGRPC && code != upstream.OK {
		return "gRPC " + s.code
	}
	return s.code
}

func (s status) isSuccess() bool {
	return s.code == upstream.OK.String() || s.code == "" && s.http/100 == 2
}

// These kinds of error are told apart from the rest.
const (
	timeoutKind = "time-out"
	// checkKind is for an answer that has a good status, and is wrong all the same.
	checkKind = "failed check"
	otherKind = "other"
)

// answerOf reads the entry of a request that was sent.
func answerOf(e *journal.Entry) answer {
	if e.Fate == dispatcher.Abandoned.String() {
		return answer{unanswered: true}
	}
	a := answer{status: status{http: e.Status}, ok: e.Fate == dispatcher.Delivered.String(), reason: e.Error}
	if e.Code != "" {
		a.status = status{code: e.Code}
	}
	if e.Format < journal.ResultsFormat {
		a.readProxyEntry(e)
	}
	switch {
	case a.ok:
	case a.status == status{}:
		a.kind = kindOf(e.Error)
	case a.status.isSuccess():
		a.kind = checkKind
	default:
		a.kind = a.status.label()
	}
	return a
}

// readProxyEntry allows for the ways of a proxy's journal. There a held request counts as delivered whatever its answer,
// an answer that broke off keeps its status, and a gRPC code may stand only in the error.
func (a *answer) readProxyEntry(e *journal.Entry) {
	if code, isGRPC := strings.CutPrefix(e.Error, "gRPC status "); isGRPC {
		a.status, a.reason = status{code: code}, ""
	} else if e.Error != "" {
		a.status = status{}
	}
	if a.status != (status{}) || e.Error != "" {
		a.ok = a.status.isSuccess()
	}
}

// errorPhrases tell errors apart by their text, since a journal has nothing else. The first match decides.
var errorPhrases = []struct{ phrase, kind string }{
	{"in time", timeoutKind}, {"timeout", timeoutKind}, {"refused", "connection refused"},
	{"reset", "connection reset"}, {"broken pipe", "connection reset"}, {"forcibly closed", "connection reset"},
	{"closed the connection", "connection closed"}, {"EOF", "connection closed"},
	{"lookup ", "name not found"}, {"tls: ", "TLS"}, {"x509: ", "TLS"},
	{"open files", "sender out of files"}, {"cannot assign", "sender out of ports"}, {"template: ", "template"},
}

func kindOf(text string) string {
	for _, known := range errorPhrases {
		if strings.Contains(text, known.phrase) {
			return known.kind
		}
	}
	return otherKind
}
