package config

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
)

// Address checks a flow's upstream. If urls is empty, it begins with the shared upstream instead.
func (c *Compiler) Address(urls URLs, host string, secure UpstreamTLS) (address upstream.Address, err error) {
	address = c.Upstream
	if len(urls) > 0 {
		if address, err = upstream.Parse(urls...); err != nil {
			return address, strict.At(malformedKey(urls), err)
		}
	}
	address.Host = cmp.Or(host, address.Host)
	address.TLS = cmp.Or(secure, address.TLS)

	isOwnAddress := func(hostPort string) bool { return sameSocket(hostPort, c.listen) }
	switch {
	case address.Hosts == "":
		return address, strict.Errorf("upstream", "is missing: give one here, or at the top of the file")
	case slices.ContainsFunc(strings.Split(address.Hosts, ","), isOwnAddress):
		return address, strict.Errorf("upstream", "is the address that the proxy itself listens on")
	case !httpguts.ValidHostHeader(host):
		return address, strict.Errorf("upstream_host", "%q is not a host name", host)
	case address.TLS != UpstreamTLS{} && !address.Secure():
		return address, strict.Errorf("upstream_tls", "needs an upstream that begins with https://, grpcs://, wss://, mqtts:// or tls://")
	}
	return address, nil
}

// malformedKey returns the key of the URL that is malformed or, if no single one of several is, that of the whole list.
func malformedKey(urls URLs) string {
	for i, url := range urls {
		if _, err := upstream.Parse(url); err != nil && len(urls) > 1 {
			return fmt.Sprintf("upstream[%d]", i)
		}
	}
	return "upstream"
}

// sharedUpstream checks the upstream at the top of a Config. It returns the zero Address if there rightly is none.
func (c *Compiler) sharedUpstream(cfg Config) (upstream.Address, error) {
	if len(cfg.Upstream) > 0 {
		address, err := c.Address(cfg.Upstream, cfg.UpstreamHost, cfg.UpstreamTLS)
		if err != nil {
			return address, err
		}
		return address, checkCertificates(cfg.UpstreamTLS)
	}
	var none upstream.Address
	if len(cfg.Flows) == 0 && !cfg.MayBeEmpty {
		return none, strict.Errorf("upstream", "is missing: give the cloud service's URL, such as http://127.0.0.1:9000")
	}
	if cfg.UpstreamTLS != (UpstreamTLS{}) || cfg.UpstreamHost != "" {
		return none, strict.Errorf("upstream", "is missing, and the upstream_tls and upstream_host beside it apply only to it")
	}
	return none, nil
}

// checkWithoutRequests refuses the settings that would have no effect, if devices send no requests.
func checkWithoutRequests(c Config, shared upstream.Address) error {
	const noRequests = "is for requests, and has no effect with an upstream that begins with %s://"
	hasOwnUpstream := func(f Flow) bool { return len(f.Upstream) > 0 }
	switch {
	case !shared.MQTT() && !shared.Opaque(), slices.ContainsFunc(c.Flows, hasOwnUpstream):
		return nil
	case c.Forwarded:
		return strict.Errorf("forwarded", noRequests, shared.Scheme)
	case c.UpstreamHost != "" && !shared.Secure():
		return strict.Errorf("upstream_host", noRequests, shared.Scheme)
	case c.Device.Header != "":
		return strict.Errorf("device", "names a header, which "+noRequests, shared.Scheme)
	default:
		return nil
	}
}

// checkCertificates checks that the files which t names can be read.
func checkCertificates(t UpstreamTLS) error {
	_, err := t.Config()
	return strict.At("upstream_tls", err)
}

// checkAddresses checks the two addresses that a server listens on.
func checkAddresses(c Config) error {
	if err := checkListen(c.Listen); err != nil {
		return strict.At("listen", err)
	}
	if err := checkListen(c.Admin); err != nil {
		return strict.At("admin", err)
	}
	admin := cmp.Or(c.Admin, DefaultAdmin)
	if sameSocket(admin, cmp.Or(c.Listen, DefaultListen)) && !strings.HasSuffix(admin, ":0") {
		return strict.Errorf("admin", "is the address that devices connect to, %s; give it another", admin)
	}
	return nil
}

func checkListen(address string) error {
	if address == "" {
		return nil
	}
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("%q is not an address such as 127.0.0.1:8080, or :8080 for all interfaces", address)
	}
	return nil
}

// sameSocket reports whether two addresses are equal, counting all names of this machine as one.
func sameSocket(a, b string) bool { return withLoopbackHost(a) == withLoopbackHost(b) }

func withLoopbackHost(hostPort string) string {
	host, port, _ := net.SplitHostPort(hostPort)
	switch host {
	case "", "localhost", "0.0.0.0", "::":
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port)
}
