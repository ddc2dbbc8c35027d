package api

import (
	"net/http"
	"strings"
)

const (
	signInRoute  = "POST /v1/session"
	signOutRoute = "DELETE /v1/session"
)

var errNoCredential = unauthorized("send the proxy's token as `Authorization: Bearer TOKEN`; "+
	"it is %s, or in the file that `serve` names at start", TokenVariable)

// An authenticator decides who may call /v1, and signs browsers in and out.
type authenticator struct {
	token    string
	sessions sessions
}

func (a authenticator) routes() map[string]endpoint {
	return map[string]endpoint{signInRoute: a.signIn, signOutRoute: a.signOut}
}

// credential checks a request's Authorization header. It returns the pass in it, which must be of the given kind,
// or a nil pass if the header has the token itself.
func (a authenticator) credential(r *http.Request, kind passKind) (*pass, error) {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, errNoCredential
	}
	if equalInConstantTime(given, a.token) {
		return nil, nil
	}
	p, valid := verifyPass(given, a.token)
	if !valid || p.kind != kind {
		return nil, errNoCredential
	}
	return &p, nil
}

// authenticate returns nil if a request may call its route. A request with the token is checked without the store.
func (a authenticator) authenticate(r *http.Request, route string) error {
	if route == signInRoute {
		_, err := a.credential(r, linkPass)
		return err
	}
	session, err := a.credential(r, sessionPass)
	if err != nil {
		return err
	}
	if session == nil {
		return nil // The request has the token.
	}
	return a.sessions.check(r.Context(), *session)
}

// signIn starts a session for a caller who has the token or an unused link.
func (a authenticator) signIn(_ http.ResponseWriter, r *http.Request) (any, error) {
	link, err := a.credential(r, linkPass)
	if err != nil {
		return nil, err
	}
	session, err := a.sessions.start(r.Context(), link)
	if err != nil {
		return nil, err
	}
	return map[string]string{"pass": session.sign(a.token)}, nil
}

// signOut ends the caller's session. Called with the token, it ends every session.
func (a authenticator) signOut(w http.ResponseWriter, r *http.Request) (any, error) {
	session, err := a.credential(r, sessionPass)
	if err != nil {
		return nil, err
	}
	if err := a.sessions.end(r.Context(), session); err != nil {
		return nil, err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil, nil
}
