package api

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	linkLifetime    = time.Hour
	sessionLifetime = 24 * time.Hour
)

type passKind string

const (
	// A linkPass can only start a session, and only once.
	linkPass passKind = "link"
	// A sessionPass can make every call except starting a session. Otherwise a session could renew itself for ever.
	sessionPass passKind = "session"
)

// A pass is a short-lived credential, used so that the token itself is never printed or kept by a browser.
// It is signed with the token, so a forged pass is refused without a call to the store, and a new token revokes all passes.
type pass struct {
	kind    passKind
	id      string
	expires int64 // in Unix seconds
}

func newPass(kind passKind, lifetime time.Duration) pass {
	return pass{kind: kind, id: rand.Text(), expires: time.Now().Add(lifetime).Unix()}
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
	return p, err == nil && equalInConstantTime(text, p.sign(token)) && time.Now().Unix() < expires
}

// equalInConstantTime compares two secrets. It compares their digests, so that its time does not reveal their lengths either.
func equalInConstantTime(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return hmac.Equal(x[:], y[:])
}

// Link returns a URL that opens the web page at an admin address and signs its user in, once and within an hour.
// The pass is in the fragment, which a browser sends to no server.
func Link(address, token string) string {
	return baseURL(address) + "/#pass=" + newPass(linkPass, linkLifetime).sign(token)
}
