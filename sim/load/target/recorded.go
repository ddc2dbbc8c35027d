package target

import (
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/load/template"
)

// A Replayer sends recorded requests to one URL, whatever hosts they were for.
type Replayer struct {
	// Name is that URL, without a password.
	Name string

	prefix string
	// common has the Host and the user's own headers, which replace recorded ones.
	common      *head
	templates   []*template.Text
	plain, call route
}

// A Recorded is a request to replay. None of its texts has a line break, but for the body.
type Recorded struct {
	// Call says that the request is a gRPC call, whose body is in frames.
	Call   bool
	Method string
	// Target is the path and the query.
	Target  *template.Text
	Headers []Header
	Body    *template.Text
	Size    int64
	// Rewrite, if set, appends the body for a device, given Body.
	Rewrite func(dst, body []byte, device string) []byte
}

// Replayer compiles what all the requests of a replay share: a URL to begin with, headers, TLS and HTTP/2.
func (c *Compiler) Replayer(r *Request, scope template.Scope) (*Replayer, error) {
	url, err := parseURL(r.URL, r.TLS)
	switch {
	case err != nil:
		return nil, strict.At("url", err)
	case url.protocol != HTTP && url.protocol != GRPC:
		return nil, strict.Errorf("url", "a replay goes to http://, https://, grpc:// or grpcs://")
	case strings.Contains(url.target, "?") || strings.Contains(url.target, "{{"):
		return nil, strict.Errorf("url", "cannot have a query or a template, since each recorded request brings its own path")
	}
	work := &compilation{Compiler: c, Request: r, scope: scope, url: url, target: new(Target)}
	p := &Replayer{Name: url.name(), prefix: string(appendTarget(nil, []byte(strings.TrimSuffix(url.target, "/"))))}
	if p.common, err = work.head(""); err != nil {
		return nil, err
	}
	p.templates = work.target.Templates

	// One port may serve both protocols, so each request goes in the one that it was recorded in.
	work.url.protocol, work.url.address.Scheme = HTTP, strings.Replace(url.scheme, "grpc", "http", 1)
	p.plain = work.route()
	work.url.protocol, work.url.address.Scheme = GRPC, strings.Replace(url.scheme, "http", "grpc", 1)
	p.call = work.route()
	return p, nil
}

// Varies reports whether the user's own headers differ from one visit to the next.
func (p *Replayer) Varies() bool { return len(p.templates) > 0 }

// Replaces reports whether a recorded header gives way to the replay's own.
func (p *Replayer) Replaces(name string) bool {
	for _, h := range p.common.headers {
		if strings.EqualFold(h.Name, name) {
			return true
		}
	}
	return p.common.user != nil && strings.EqualFold(name, "Authorization")
}

// Target returns the target that sends a recorded request.
func (p *Replayer) Target(r Recorded) *Target {
	t := &Target{Protocol: HTTP, Size: r.Size, Templates: p.templates, sender: &recordedSender{p, r}}
	if r.Call {
		t.Protocol = GRPC
	}
	return t
}

type recordedSender struct {
	replayer *Replayer
	Recorded
}

func (s *recordedSender) Build(a *Attempt) error {
	prefix := s.replayer.prefix
	if s.Call {
		prefix = ""
	}
	own := head{method: s.Method, prefix: prefix, target: s.Target, headers: s.Headers}
	if err := strict.FirstError(own.build(a), s.replayer.common.appendHeaders(a), a.renderBody(s.Body)); err != nil {
		return err
	}
	if s.Rewrite != nil {
		a.encoded = s.Rewrite(a.encoded[:0], a.body, a.Values.Device())
		a.body = a.encoded
	}
	return nil
}

func (s *recordedSender) Send(a *Attempt) {
	if s.Call {
		s.replayer.call.sendCall(a)
	} else {
		s.replayer.plain.sendHTTP(a, s.replayer.common.chunked)
	}
}
