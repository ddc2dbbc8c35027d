package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/memory"
)

const testToken = "the token"

func newAuthenticator(t *testing.T) authenticator {
	store := memory.New()
	t.Cleanup(func() { _ = store.Close() })
	return authenticator{testToken, sessions{store}}
}

func requestWith(credential string) *http.Request {
	return &http.Request{Header: http.Header{"Authorization": {"Bearer " + credential}}}
}

func newLink() string {
	return strings.TrimPrefix(Link("0.0.0.0:8081", testToken), "http://127.0.0.1:8081/#pass=")
}

func mustSignIn(t *testing.T, a authenticator, credential string) string {
	t.Helper()
	answer, err := a.signIn(nil, requestWith(credential))
	if err != nil {
		t.Fatal(err)
	}
	return answer.(map[string]string)["pass"]
}

func wantAccess(t *testing.T, a authenticator, credential string, want error) {
	t.Helper()
	if err := a.authenticate(requestWith(credential), "GET /v1/flows"); !errors.Is(err, want) {
		t.Errorf("%q got %v, want %v", credential, err, want)
	}
}

func wantSignIn(t *testing.T, a authenticator, credential string, want error) {
	t.Helper()
	if _, err := a.signIn(nil, requestWith(credential)); !errors.Is(err, want) {
		t.Errorf("signing in with %q got %v, want %v", credential, err, want)
	}
}

func TestEachPassIsGoodForItsRoutesAndItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, link := newAuthenticator(t), newLink()
		session := mustSignIn(t, a, testToken)
		wantAccess(t, a, session, nil)
		wantSignIn(t, a, session, errNoCredential)
		for _, wrong := range []string{
			"", link, strings.Replace(link, "link", "session", 1), strings.Replace(session, ".946", ".999", 1),
			newPass(sessionPass, time.Hour).sign("another token"),
		} {
			wantAccess(t, a, wrong, errNoCredential)
		}
		time.Sleep(linkLifetime)
		wantSignIn(t, a, link, errNoCredential)
		wantAccess(t, a, session, nil)
		time.Sleep(sessionLifetime - linkLifetime)
		wantAccess(t, a, session, errNoCredential)
		wantAccess(t, a, testToken, nil)
	})
}

func TestOneOfManyWhoRaceForALinkGetsIn(t *testing.T) {
	a, link := newAuthenticator(t), newLink()
	var winners atomic.Int32
	var racing sync.WaitGroup
	for range 16 {
		racing.Go(func() {
			_, err := a.signIn(nil, requestWith(link))
			if err == nil {
				winners.Add(1)
			} else if !errors.Is(err, errLinkUsed) {
				t.Error(err)
			}
		})
	}
	racing.Wait()
	if winners.Load() != 1 {
		t.Errorf("the link worked %d times", winners.Load())
	}
}

func TestSigningOutEndsOneSessionOrWithTheTokenAll(t *testing.T) {
	a := newAuthenticator(t)
	first, second := mustSignIn(t, a, newLink()), mustSignIn(t, a, newLink())
	for _, step := range []struct {
		credential string
		second     error
	}{{first, nil}, {testToken, errSessionEnded}} {
		if _, err := a.signOut(httptest.NewRecorder(), requestWith(step.credential)); err != nil {
			t.Fatal(err)
		}
		wantAccess(t, a, first, errSessionEnded)
		wantAccess(t, a, second, step.second)
	}
}

func TestStoredSessionsAndLinksAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, link := newAuthenticator(t), newLink()
		oldest := mustSignIn(t, a, link)
		err := a.sessions.update(t.Context(), func(r *sessionRecord) error {
			for i := range maxUsedLinks - 1 {
				r.UsedLinks = append(r.UsedLinks, storedExpiry{fmt.Sprint(i), r.UsedLinks[0].Expires})
			}
			for i := range maxSessions - 1 {
				r.Open = append(r.Open, storedExpiry{fmt.Sprint(i), r.Open[0].Expires})
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		wantSignIn(t, a, link, errLinkUsed)
		wantSignIn(t, a, newLink(), errTooManyLinks)
		wantAccess(t, a, oldest, nil)
		wantSignIn(t, a, testToken, nil)
		wantAccess(t, a, oldest, errSessionEnded)

		time.Sleep(sessionLifetime)
		mustSignIn(t, a, newLink())
		record, _, err := a.sessions.read(t.Context())
		if err != nil || len(record.Open) != 1 || len(record.UsedLinks) != 1 {
			t.Errorf("a day later, %d sessions and %d links are kept (error: %v)",
				len(record.Open), len(record.UsedLinks), err)
		}
	})
}

// A silentStore never answers.
type silentStore struct{ shelf.Store }

func (silentStore) Records(ctx context.Context, _ string, _ uint64) (map[string][]byte, uint64, error) {
	<-ctx.Done()
	return nil, 0, ctx.Err()
}

func TestWithoutTheStoreOnlyTheTokenWorksAndNothingIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, link := newAuthenticator(t), newLink()
		session := mustSignIn(t, a, testToken)
		cutOff := authenticator{testToken, sessions{silentStore{}}}
		wantAccess(t, cutOff, testToken, nil)
		wantAccess(t, cutOff, session, context.DeadlineExceeded)
		wantSignIn(t, cutOff, link, context.DeadlineExceeded)
		wantAccess(t, a, session, nil)
		wantSignIn(t, a, link, nil)
	})
}

func TestSessionsAreReadInFormat1AndNoLaterOne(t *testing.T) {
	a := newAuthenticator(t)
	session := pass{kind: sessionPass, id: "A", expires: 1 << 40}.sign(testToken)
	store := func(revision uint64, text string) {
		t.Helper()
		err := a.sessions.store.Swap(t.Context(), "sessions", revision, map[string][]byte{"state": []byte(text)})
		if err != nil {
			t.Fatal(err)
		}
	}
	store(0, `{"version": 1, "open": [{"id": "A", "expires": 1099511627776}],
		"used_links": [{"id": "B", "expires": 1099511627776}]}`)
	wantAccess(t, a, session, nil)
	wantSignIn(t, a, pass{kind: linkPass, id: "B", expires: 1 << 40}.sign(testToken), errLinkUsed)

	store(1, `{"version": 2, "open": {}}`)
	if _, err := a.signIn(nil, requestWith(testToken)); !strings.Contains(fmt.Sprint(err), "format 2") {
		t.Errorf("got %v", err)
	}
}
