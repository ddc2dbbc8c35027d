package target

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/sim/load/template"
)

// A location is a URL in parts, some of which may be templates.
type location struct {
	protocol Protocol
	// address has the scheme http or https for MQTT and WebSocket, since only its host and its TLS matter to them.
	address upstream.Address
	// user is "name:password", or empty. target is the path and the query.
	scheme, user, host, target string
}

// urlParts captures a URL's scheme, user, host, and path with query. It leaves out the fragment.
// Inside a template's braces, no character ends a part.
var urlParts = regexp.MustCompile(`^(\w+)://(?:((?:\{\{[^}]*\}\}|[^/?#{])*)@)?([^/?#]*)((?:\{\{.*?\}\}|[^#])*)`)

var schemes = map[string]struct {
	protocol   Protocol
	base, port string
}{
	"http": {HTTP, "http", "80"}, "https": {HTTP, "https", "443"},
	"grpc": {GRPC, "grpc", "80"}, "grpcs": {GRPC, "grpcs", "443"},
	"mqtt": {MQTT, "http", "1883"}, "mqtts": {MQTT, "https", "8883"},
	"ws": {WebSocket, "http", "80"}, "wss": {WebSocket, "https", "443"},
}

func parseURL(text string, tls upstream.TLS) (l location, err error) {
	parts := urlParts.FindStringSubmatch(text)
	if parts != nil {
		l = location{scheme: strings.ToLower(parts[1]), user: parts[2], host: parts[3], target: "/" + strings.TrimPrefix(parts[4], "/")}
	}
	scheme, known := schemes[l.scheme]
	switch {
	case !known:
		return l, errors.New("must begin with http://, grpc://, mqtt:// or ws://, or with https://, grpcs://, mqtts:// or wss://")
	case strings.Contains(l.host, "{{"):
		return l, errors.New("the host cannot be a template")
	}
	l.protocol = scheme.protocol
	hostPort := l.host
	if u := (&url.URL{Host: l.host}); u.Port() == "" {
		hostPort = net.JoinHostPort(u.Hostname(), scheme.port)
	}
	if l.address, err = upstream.Parse(scheme.base + "://" + hostPort); err != nil {
		if l.user == "" && strings.Contains(text, "@") {
			err = errors.New("write /, ?, # and { in a user or a password as %2F, %3F, %23 and %7B")
		}
		return l, err
	}
	l.address.TLS = tls
	if tls != (upstream.TLS{}) && !l.address.Secure() {
		return l, errors.New("must begin with https://, grpcs://, mqtts:// or wss:// for the TLS settings to apply")
	}
	_, err = tls.Config()
	return l, err
}

func (l location) name() string {
	path, _, _ := strings.Cut(l.target, "?")
	return l.scheme + "://" + l.host + path
}

// Describe returns a URL's protocol, and whether it has TLS. The protocol is empty if the scheme is unknown.
func Describe(url string) (_ Protocol, secure bool) {
	name, _, _ := strings.Cut(strings.ToLower(url), "://")
	return schemes[name].protocol, strings.HasSuffix(schemes[name].base, "s")
}

// An endpoint is a place that a device keeps one connection to. Requests that have the same endpoint share the pointer.
type endpoint struct {
	protocol Protocol
	address  upstream.Address
	http2    bool
	// session tells apart the connections to one address: it is a WebSocket's path, or MQTT's client id.
	session string
}

func (c *compilation) endpoint(session string) *endpoint {
	e := endpoint{protocol: c.url.protocol, address: c.url.address, http2: c.HTTP2, session: session}
	if host := c.header("Host"); e.address.TLS.ServerName == "" && !strings.Contains(host, "{{") {
		e.address.TLS.ServerName = (&url.URL{Host: host}).Hostname()
	}
	if c.endpoints == nil {
		c.endpoints = map[endpoint]*endpoint{}
	}
	if c.endpoints[e] == nil {
		c.endpoints[e] = &e
	}
	return c.endpoints[e]
}

// user compiles the URL's user and password. It returns nil if there are none.
func (c *compilation) user() (*template.Text, error) {
	if c.url.user == "" {
		return nil, nil
	}
	return c.parse("url", "user", c.url.user, template.URL)
}

// credentials fills in the result of [compilation.user].
func (a *Attempt) credentials(user *template.Text) (name, password string, err error) {
	text, err := user.Render(&a.scratch, &a.Values)
	if err != nil {
		return "", "", strict.At("url", err)
	}
	name, password, _ = strings.Cut(string(text), ":")
	name, nameErr := url.PathUnescape(name)
	password, passwordErr := url.PathUnescape(password)
	if nameErr != nil || passwordErr != nil { // Their texts would quote the password.
		return "", "", strict.Errorf("url", "write a %% in the user or the password as %%25")
	}
	a.password = password
	return name, password, nil
}

// appendTarget escapes what cannot stand in a request's first line, as a browser would.
func appendTarget(dst, target []byte) []byte {
	for _, c := range target {
		if c <= ' ' || c >= 0x7f || c == '#' {
			dst = fmt.Appendf(dst, "%%%02X", c)
		} else {
			dst = append(dst, c)
		}
	}
	return dst
}
