package api

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A pass stands in for the token for a while, so that the token itself is never printed or kept by a browser.
// It is signed with the token, so every replica takes it, also after a restart, and a new token ends them all.
type passKind struct {
	name string
	life time.Duration
}

var (
	// linkPass may end up in a log, so it is brief. It is good only for getting a sessionPass.
	linkPass = passKind{"link", time.Hour}
	// sessionPass is good for all but that, or it would never end.
	sessionPass = passKind{"session", 24 * time.Hour}
)

const sessionRoute = "POST /v1/session"

func (k passKind) issue(token string, now time.Time) string {
	return k.sign(token, now.Add(k.life).Unix())
}

func (k passKind) sign(token string, expires int64) string {
	claim, mac := fmt.Sprintf("%s.%d.", k.name, expires), hmac.New(sha256.New, []byte(token))
	mac.Write([]byte(claim))
	return claim + base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:18])
}

// admits reports whether a request carries the token, or the kind of pass that its route takes.
func admits(token, route string, r *http.Request) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	kind := sessionPass
	if route == sessionRoute {
		kind = linkPass
	}
	stamp, _, _ := strings.Cut(strings.TrimPrefix(given, kind.name+"."), ".")
	expires, _ := strconv.ParseInt(stamp, 10, 64)
	return strings.EqualFold(scheme, "Bearer") && (same(given, token) || same(given, kind.sign(token, expires)) && time.Now().Unix() < expires)
}

// same compares digests, which have one length, so its time tells nothing.
func same(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return hmac.Equal(x[:], y[:])
}

func sessions(token string) Part {
	return Part{routes: map[string]endpoint{sessionRoute: func(http.ResponseWriter, *http.Request) (any, error) {
		return map[string]string{"pass": sessionPass.issue(token, time.Now())}, nil
	}}}
}

// Link returns a URL that opens the web page at an admin address, and for an hour signs its user in.
// The pass is in the fragment, which a browser sends to no server.
func Link(address, token string) string {
	return baseURL(address) + "/#pass=" + linkPass.issue(token, time.Now())
}

// baseURL takes host:port or a URL. An address that stands for all interfaces becomes loopback.
func baseURL(address string) string {
	if host, port, err := net.SplitHostPort(address); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		address = "127.0.0.1:" + port
	}
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	return strings.TrimSuffix(address, "/")
}
