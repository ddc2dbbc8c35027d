package h2

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2/hpack"
)

// A Message is one direction of a stream: the part of a request or an answer that has come and has not been passed on.
// Its owner must release its Body.
type Message struct {
	// Head is nil until it has come. An interim answer is no head.
	Head Fields
	Body Buffer
	// Trailer is set together with Ended. It is nil if the message has none.
	Trailer Fields
	// Ended says that nothing follows Body and Trailer.
	Ended bool
}

// Append moves into m all that has come of from.
func (m *Message) Append(from *Message) {
	if m.Head == nil {
		m.Head = from.Head
	}
	m.Body.Move(&from.Body, from.Body.Len())
	if from.Ended && !m.Ended {
		m.Trailer, m.Ended = from.Trailer, true
	}
}

// Read reads what has come of the body, and never waits. It returns io.EOF with the last bytes.
func (m *Message) Read(p []byte) (n int, err error) {
	n = len(m.Body.Take(p[:0], len(p)))
	if m.Ended && m.Body.Len() == 0 {
		err = io.EOF
	}
	return n, err
}

// A Field is a header field, whose name is in lower case.
type Field = hpack.HeaderField

// Fields are a head or a trailer. The pseudo-fields, whose names begin with a colon, come first.
type Fields []Field

// Get returns the value of the first field with this name, or "".
func (f Fields) Get(name string) string {
	for i := range f {
		if f[i].Name == name {
			return f[i].Value
		}
	}
	return ""
}

// Add appends a field. It puts the name into lower case.
func (f Fields) Add(name, value string) Fields {
	return append(f, Field{Name: strings.ToLower(name), Value: value})
}

// FieldsOf returns the fields of a header that HTTP/2 allows.
func FieldsOf(header http.Header) (f Fields) {
	for name, values := range header {
		for _, value := range values {
			f = f.Add(name, value)
		}
	}
	return slices.DeleteFunc(f, IsConnectionField)
}

// Header returns the fields as net/http keeps them.
func (f Fields) Header() http.Header {
	header := make(http.Header, len(f))
	for _, field := range f {
		header.Add(field.Name, field.Value)
	}
	return header
}

// Size returns the size of the fields in bytes, as HTTP/2's limits count it.
func (f Fields) Size() (size int64) {
	for i := range f {
		size += int64(f[i].Size())
	}
	return size
}

// Regular returns the fields that follow the pseudo-fields.
func (f Fields) Regular() Fields {
	for len(f) > 0 && f[0].IsPseudo() {
		f = f[1:]
	}
	return f
}

// Status returns the status of an answer's head, or zero.
func (f Fields) Status() int {
	status, _ := strconv.Atoi(f.Get(":status")) // a head that has come is checked already
	return status
}

// Length returns the size of the body that a head declares, or -1.
func (f Fields) Length() int64 {
	length, _ := f.declaredLength()
	return length
}

func (f Fields) declaredLength() (length int64, ok bool) {
	length = -1
	for i := range f {
		if f[i].Name != "content-length" {
			continue
		}
		n, err := strconv.ParseUint(f[i].Value, 10, 63)
		if err != nil || length >= 0 && int64(n) != length {
			return -1, false
		}
		length = int64(n)
	}
	return length, true
}

// IsConnectionField reports whether HTTP/2 forbids a field, because it describes a connection of HTTP/1.1.
func IsConnectionField(f Field) bool {
	switch f.Name {
	case "connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade":
		return true
	default:
		return f.Name == "te" && f.Value != "trailers"
	}
}

// wellFormed reports whether the fields follow RFC 9113, 8.2, and have no pseudo-field but these, each at most once.
func (f Fields) wellFormed(pseudo ...string) bool {
	regular := f.Regular()
	known := 0
	for _, name := range pseudo {
		for _, field := range f[:len(f)-len(regular)] {
			if field.Name == name && httpguts.ValidHeaderFieldValue(field.Value) {
				known++
				break
			}
		}
	}
	for _, field := range regular {
		if !validName(field.Name) || !httpguts.ValidHeaderFieldValue(field.Value) || IsConnectionField(field) {
			return false
		}
	}
	return known == len(f)-len(regular)
}

func validName(name string) bool {
	for i := range len(name) {
		if c := name[i]; !httpguts.IsTokenRune(rune(c)) || 'A' <= c && c <= 'Z' {
			return false
		}
	}
	return name != ""
}

func (f Fields) isRequest() bool {
	method, path := f.Get(":method"), f.Get(":path")
	hasTarget := f.Get(":scheme") != "" && (strings.HasPrefix(path, "/") || path == "*")
	return f.wellFormed(":method", ":scheme", ":authority", ":path") && method != "" && hasTarget != (method == "CONNECT")
}

func (f Fields) isAnswer() bool {
	status := f.Status()
	return f.wellFormed(":status") && len(f.Get(":status")) == len("200") && status >= 100
}
