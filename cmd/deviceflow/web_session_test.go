//go:build unix

package main_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/browser"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/server/api"
)

// wantStatus calls a server's API with a pass.
func wantStatus(t *testing.T, server *rig.Process, line, pass string, status int) {
	t.Helper()
	c, err := rig.Dial(server.Admin)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	got, err := c.RoundTrip(rig.Request(line, "", "Authorization: Bearer "+pass))
	if err != nil || got.Status != status {
		t.Fatalf("%s: got %+v (error: %v), want %d", line, got, err, status)
	}
}

func (v visit) session() string {
	v.Helper()
	pass, err := browser.Eval[string](v.Page, `localStorage.getItem("deviceflow-pass")`)
	v.must(err)
	return pass
}

func TestALinkAndASignOutHoldOnEveryReplicaAndAfterARestart(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	redis := redisrig.Start(t)
	v := newVisit(t, rig.Command{Args: []string{"--tasks", "--shelf", redis.URL()}})
	other := rig.Start(t, v.server.Command)
	link := api.Link(v.server.Admin, rig.Token)
	_, linkPass, _ := strings.Cut(link, "#pass=")
	v.must(v.Navigate(link))
	v.see("There is no flow yet")
	session := v.session()
	wantStatus(t, other, "GET /v1/flows", session, http.StatusOK)
	wantStatus(t, other, "POST /v1/session", linkPass, http.StatusUnauthorized)

	// The page keeps its session while the store is away.
	redis.Kill()
	v.see("The server has a problem: read the sessions")
	redis.Restart()
	v.await(browser.Says("There is no flow yet") + " && !" + browser.Says("has a problem"))

	// A full store still lets an operator sign in and out.
	redis.Do("config", "set", "maxmemory", "100kb")
	wantStatus(t, other, "POST /v1/session", rig.Token, http.StatusOK)
	v.press("Sign out")
	v.await(`performance.getEntriesByType("resource").some(e => e.responseStatus === 204)`)
	wantStatus(t, other, "GET /v1/flows", session, http.StatusUnauthorized)
	redis.Do("config", "set", "maxmemory", "0")
	v.must(v.Navigate(link))
	v.see("That link has been used")

	other.Kill()
	other = rig.Start(t, other.Command)
	wantStatus(t, other, "GET /v1/flows", session, http.StatusUnauthorized)
	wantStatus(t, other, "POST /v1/session", linkPass, http.StatusUnauthorized)
}
