package main_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/podmanrig"
)

// standIns take the places of the stack's public images, with the same users and entry points. Grafana has none.
var standIns = map[string]podmanrig.StandIn{
	"golang": {Changes: []string{"ENV GOPROXY=off", "ENV GOMODCACHE=/modules", "ENV GOCACHE=/cache"}},
	// Debian's BusyBox lacks adduser, so a script does what the Dockerfile's `adduser -D -u ID NAME` asks.
	"alpine": {Setup: `printf '#!/bin/sh\necho "$4:x:$3:$3::/home/$4:" >>/etc/passwd; mkdir /home/$4; chown $3 /home/$4' >bin/adduser
		chmod +x bin/adduser`},
	"redis":   {Programs: []string{"redis-server", "redis-cli"}, Setup: "install -d -o 999 data", Changes: []string{"USER 999"}},
	"haproxy": {Programs: []string{"haproxy"}, Changes: []string{"USER 99"}},
	"prom/prometheus": {
		Programs: []string{"prometheus"},
		Setup:    "install -d -o 65534 prometheus",
		Changes:  []string{"USER 65534", `ENTRYPOINT ["prometheus"]`},
	},
}

// buildImages imports the stand-ins, and builds the Dockerfile on them with this machine's Go and its caches.
func buildImages(t *testing.T, engine *podmanrig.Engine) {
	var names []string
	for _, s := range composeServices(t) {
		names = append(names, s.Image)
	}
	dockerfile := string(expect.Must(os.ReadFile("../../Dockerfile")))
	names = append(names, regexp.MustCompile(`golang:\S+`).FindString(dockerfile))
	for _, name := range names {
		repository, _, _ := strings.Cut(name, ":")
		if image, ok := standIns[repository]; ok {
			engine.Import(name, image)
		}
	}
	build := []string{"build", "--pull=never", "--network=none", "--volume=" + goEnv(engine, "GOROOT") + ":/usr/local/go:ro",
		"--volume=" + goEnv(engine, "GOMODCACHE") + ":/modules", "--volume=" + goEnv(engine, "GOCACHE") + ":/cache"}
	for _, name := range []string{"deviceflow-proxy", "deviceflow-cloud", "deviceflow-devices", "deviceflow-own-proxy"} {
		build = append(build, "--tag=docker.io/library/"+name)
	}
	engine.Run("podman", append(build, "../..")...)
}

func goEnv(engine *podmanrig.Engine, name string) string {
	return strings.TrimSpace(engine.Run("go", "env", name))
}

// A stack is docker-compose.yml on a real engine.
type stack struct {
	t      *testing.T
	engine *podmanrig.Engine
	// upstream is the value of DEVICEFLOW_UPSTREAM.
	upstream string
}

// newStack returns a stack that is taken down when its test ends.
func newStack(t *testing.T, engine *podmanrig.Engine, upstream string) *stack {
	s := &stack{t: t, engine: engine, upstream: upstream}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.compose("logs", "--tail=30"))
		}
		s.compose("down", "--timeout=0")
	})
	return s
}

func (s *stack) compose(args ...string) string {
	s.t.Helper()
	cmd := s.engine.Command("docker-compose", args...)
	cmd.Dir = "../.."
	cmd.Env = append(cmd.Environ(), "DEVICEFLOW_UPSTREAM="+s.upstream)
	return podmanrig.Output(s.t, cmd)
}

// up starts every service that a plain `docker compose up` would, except Grafana.
func (s *stack) up(flags ...string) {
	s.t.Helper()
	services := strings.Fields(strings.Replace(s.compose("config", "--services"), "grafana", "", 1))
	s.compose(append(append([]string{"up", "--detach", "--no-build", "--pull=never"}, flags...), services...)...)
}

// read returns a file of the first proxy's container.
func (s *stack) read(path string) string {
	return strings.TrimSpace(s.compose("exec", "-T", "--index=1", "proxy", "cat", path))
}

// awaitSample waits until Prometheus has a number for an expression.
func (s *stack) awaitSample(expression string) {
	s.t.Helper()
	rig.Eventually(s.t, func() error {
		answer, err := callOnNewConnection("GET", "http://127.0.0.1:9090/api/v1/query?query="+url.QueryEscape(expression), "", "")
		var body struct {
			Data struct{ Result []struct{ Value [2]any } }
		}
		if err == nil {
			err = json.Unmarshal([]byte(answer), &body)
		}
		if err != nil || len(body.Data.Result) == 0 || body.Data.Result[0].Value[1] == "NaN" {
			return fmt.Errorf("no number for %s: %s (error: %w)", expression, answer, err)
		}
		return nil
	})
}

// callOnNewConnection makes a request that the balancer may give to any proxy. An answer other than 2xx is an error.
func callOnNewConnection(method, url, token, body string) (string, error) {
	request := expect.Must(http.NewRequest(method, url, strings.NewReader(body)))
	request.Close = true
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := (&http.Client{Timeout: rig.Patience / 4}).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return "", fmt.Errorf("%s: %s", response.Status, answer)
	}
	return string(answer), err
}

// shippedQueries returns the dashboard's queries, and what each alert compares with its threshold.
func shippedQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	expect.Must(0, json.Unmarshal(expect.Must(os.ReadFile("../../dashboards/grafana/deviceflow.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$flow", ".*", "$__rate_interval", "4s").Replace(target.Expr))
		}
	}
	alerts := string(expect.Must(os.ReadFile("../../dashboards/prometheus/alerts.yaml")))
	measures := regexp.MustCompile(`(?m)expr: (.*) [<>] [\d.]+$`).FindAllStringSubmatch(alerts, -1)
	if len(queries) == 0 || len(measures) != strings.Count(alerts, "- alert:") {
		t.Fatalf("found %d queries in the dashboard, and %d in the alerts", len(queries), len(measures))
	}
	for _, measure := range measures {
		queries = append(queries, measure[1])
	}
	return queries
}
