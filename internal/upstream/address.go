package upstream

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/internal/pki"
)

// An Address is where an upstream listens, and how to reach it.
type Address struct {
	Scheme string // a key of schemes
	Hosts  string // each host:port, joined by commas
	// Host, if set, replaces each request's Host header.
	Host string
	TLS  TLS
}

// TLS says whom to trust, and who to be, towards an upstream. The zero value trusts the system's CAs.
type TLS struct {
	CA         string `json:"ca,omitempty"`
	Cert       string `json:"cert,omitempty"`
	Key        string `json:"key,omitempty"`
	ServerName string `json:"server_name,omitempty"` // default: the Address's Host, else the URL's
	Insecure   bool   `json:"insecure,omitempty"`    // accept any certificate
}

// Config reads the files at each call, so that a new connection gets certificates that have been renewed.
func (t TLS) Config() (*tls.Config, error) {
	authorities, own, err := pki.Load("ca", t.CA, t.Cert, t.Key)
	return &tls.Config{RootCAs: authorities, Certificates: own, ServerName: t.ServerName, InsecureSkipVerify: t.Insecure}, err
}

// GRPC reports whether the upstream speaks gRPC.
func (a Address) GRPC() bool { return strings.HasPrefix(a.Scheme, "grpc") }

// Secure reports whether the upstream speaks TLS.
func (a Address) Secure() bool { return schemes[a.Scheme].secure }

// MQTT reports whether the upstream is a broker that speaks MQTT with no WebSocket around it.
func (a Address) MQTT() bool { return strings.HasPrefix(a.Scheme, "mqtt") }

// WebSocket reports whether the upstream's URL says WebSocket. Such an upstream is reached as any that speaks HTTP.
func (a Address) WebSocket() bool { return strings.HasPrefix(a.Scheme, "ws") }

// Opaque reports whether the upstream's protocol is unknown, so that its bytes are only copied.
func (a Address) Opaque() bool { return a.Scheme == "tcp" || a.Scheme == "tls" }

// SchemeWith returns the scheme of the upstream's protocol, with or without TLS. For the zero Address, that protocol is HTTP.
func (a Address) SchemeWith(secure bool) string {
	scheme := cmp.Or(a.Scheme, "http")
	if schemes[scheme].secure == secure {
		return scheme
	}
	return schemes[scheme].twin
}

// URLs returns what Parse would make the address from.
func (a Address) URLs() (urls []string) {
	for host := range strings.SplitSeq(a.Hosts, ",") {
		urls = append(urls, a.Scheme+"://"+host)
	}
	return urls
}

func (a Address) String() string { return strings.Join(a.URLs(), ", ") }

// Parse checks the URLs of one upstream.
func Parse(urls ...string) (a Address, err error) {
	var hosts []string
	for _, text := range urls {
		scheme, host, err := parseOne(text)
		switch {
		case err != nil:
			return a, err
		case a.Scheme != "" && scheme != a.Scheme:
			return a, fmt.Errorf("must all have one scheme, not %s and %s", a.Scheme, scheme)
		case slices.Contains(hosts, host):
			return a, fmt.Errorf("lists %s twice", host)
		}
		a.Scheme = scheme
		hosts = append(hosts, host)
	}
	a.Hosts = strings.Join(hosts, ",")
	return a, nil
}

func parseOne(text string) (scheme, hostPort string, err error) {
	u, err := url.Parse(text)
	if !strings.Contains(text, "://") || err != nil || u.Hostname() == "" || strings.Contains(u.Host, ",") {
		return "", "", errors.New("must be a URL such as http://127.0.0.1:9000, or a list of them")
	}
	kind, known := schemes[u.Scheme]
	port := kind.port
	switch {
	case !known:
		return "", "", fmt.Errorf("must begin with http, https, grpc, grpcs, ws, wss, mqtt, mqtts, tcp or tls, not %s://", u.Scheme)
	case u.User != nil:
		return "", "", errors.New("cannot hold a user or password: devices send their own")
	case strings.Trim(u.Path, "/") != "" || u.RawQuery != "":
		return "", "", fmt.Errorf("cannot have a path or query, because each request keeps its own; use %s://%s", u.Scheme, u.Host)
	case u.Port() != "":
		port = u.Port()
	case port == "":
		return "", "", fmt.Errorf("needs a port, as in %s://%s:9000", u.Scheme, u.Host)
	}
	if n, err := net.LookupPort("tcp", port); err != nil || n == 0 {
		return "", "", fmt.Errorf("%s is not a port", port)
	}
	return u.Scheme, net.JoinHostPort(u.Hostname(), port), nil
}

// schemes describes each scheme. Its twin is the same protocol with TLS, or without it.
var schemes = map[string]struct {
	port, twin string
	secure     bool
}{
	"http":  {port: "80", twin: "https"},
	"https": {port: "443", twin: "http", secure: true},
	"grpc":  {port: "80", twin: "grpcs"},
	"grpcs": {port: "443", twin: "grpc", secure: true},
	"ws":    {port: "80", twin: "wss"},
	"wss":   {port: "443", twin: "ws", secure: true},
	"mqtt":  {port: "1883", twin: "mqtts"},
	"mqtts": {port: "8883", twin: "mqtt", secure: true},
	"tcp":   {twin: "tls"},
	"tls":   {twin: "tcp", secure: true},
}
