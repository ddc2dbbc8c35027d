package api

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"
)

const (
	linkLife    = time.Hour
	sessionLife = 24 * time.Hour
)

type passKind string

const (
	// linkPass is good only for starting one session.
	linkPass passKind = "link"
	// sessionPass is good for all but that, or a session would never end.
	sessionPass passKind = "session"
)

// A pass stands in for the token for a while, so that the token itself is never printed or kept by a browser.
// It is signed with the token, so a forged one costs no call to the store, and a new token ends them all.
type pass struct {
	kind    passKind
	id      string
	expires int64 // in Unix seconds
}

func newPass(kind passKind, life time.Duration) pass {
	return pass{kind: kind, id: rand.Text(), expires: time.Now().Add(life).Unix()}
}

// sign returns the pass as its bearer sends it.
func (p pass) sign(token string) string {
	claim := fmt.Sprintf("%s.%s.%d.", p.kind, p.id, p.expires)
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte(claim))
	return claim + base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:18])
}

// verifyPass reads a pass, and reports whether it is signed with the token and has not expired.
func verifyPass(text, token string) (pass, bool) {
	fields := strings.SplitN(text, ".", 4)
	if len(fields) < 4 {
		return pass{}, false
	}
	expires, err := strconv.ParseInt(fields[2], 10, 64)
	p := pass{kind: passKind(fields[0]), id: fields[1], expires: expires}
	return p, err == nil && same(text, p.sign(token)) && time.Now().Unix() < expires
}

// same compares digests, which have one length, so its time tells nothing.
func same(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return hmac.Equal(x[:], y[:])
}

// Link returns a URL that opens the web page at an admin address and signs its user in, once and within an hour.
// The pass is in the fragment, which a browser sends to no server.
func Link(address, token string) string {
	return baseURL(address) + "/#pass=" + newPass(linkPass, linkLife).sign(token)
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
