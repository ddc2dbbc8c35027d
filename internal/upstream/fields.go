package upstream

import (
	"cmp"
	"net/textproto"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/internal/h2"
	"github.com/simdc/deviceflow/internal/wire"
)

// fields returns the request's head for HTTP/2.
func (r *Request) fields(p *Pool) h2.Fields {
	const pseudoFields = 4
	method, target := r.Lines.Request()
	text := string(r.Lines) // the fields share this one copy
	path := text[len(method)+1:][:len(target)]
	if !strings.HasPrefix(path, "/") {
		path = string(wire.OriginForm(target))
	}

	fields := make(h2.Fields, pseudoFields, pseudoFields+strings.Count(text, "\n"))
	var deviceHost string
	for line := range strings.Lines(text[strings.IndexByte(text, '\n')+1:]) {
		name, value, _ := strings.Cut(line, ":")
		f := h2.Field{Name: strings.ToLower(name), Value: textproto.TrimString(value)}
		switch f.Name {
		case "host":
			deviceHost = f.Value
			continue
		case "authorization", "cookie":
			// Devices share the connection's compression table, whose sizes must not let one guess another's secrets.
			f.Sensitive = true
		case "grpc-timeout":
			f.Sensitive = true // a value that never recurs would only push others out of that table
		}
		if !h2.IsConnectionField(f) {
			fields = append(fields, f)
		}
	}
	if len(r.ID) > 0 {
		fields = append(fields, h2.Field{Name: "x-deviceflow-id", Value: string(r.ID), Sensitive: true})
	}

	scheme := "http"
	if p.address.Secure() {
		scheme = "https"
	}
	fields[0] = h2.Field{Name: ":method", Value: text[:len(method)]}
	fields[1] = h2.Field{Name: ":scheme", Value: scheme}
	fields[2] = h2.Field{Name: ":authority", Value: cmp.Or(p.address.Host, deviceHost, p.endpoints[0].hostPort)}
	fields[3] = h2.Field{Name: ":path", Value: path}
	return fields
}

// withLength adds the size of a plain request's body to its head, unless that is there or is unknown.
func (r *Request) withLength(head h2.Fields) h2.Fields {
	if r.Size < 0 || !r.lacksLength() {
		return head
	}
	return head.Add("content-length", strconv.FormatInt(r.Size, 10))
}
