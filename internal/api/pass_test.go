package api

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachPassIsGoodForItsRoutesAndItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const token = "the token"
		_, link, _ := strings.Cut(Link("0.0.0.0:8081", token), "http://127.0.0.1:8081/#pass=")
		session := sessionPass.issue(token, time.Now())
		// opens says whether a credential gets a session, and whether it gets anything else.
		opens := func(credential string) [2]bool {
			r := &http.Request{Header: http.Header{"Authorization": {"Bearer " + credential}}}
			return [2]bool{admits(token, sessionRoute, r), admits(token, "GET /v1/flows", r)}
		}
		want := func(when string, wanted map[string][2]bool) {
			for credential, want := range wanted {
				if got := opens(credential); got != want {
					t.Errorf("%s, %q opens %v, want %v", when, credential, got, want)
				}
			}
		}
		want("at first", map[string][2]bool{
			token: {true, true}, link: {true, false}, session: {false, true}, "": {},
			strings.Replace(link, "link", "session", 1): {},
			strings.Replace(session, ".9", ".99", 1):    {},
			sessionPass.issue("another", time.Now()):    {},
		})
		time.Sleep(time.Hour)
		want("after an hour", map[string][2]bool{link: {}, session: {false, true}})
		time.Sleep(23 * time.Hour)
		want("after a day", map[string][2]bool{token: {true, true}, session: {}})
	})
}
