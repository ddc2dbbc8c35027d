//go:build unix

package main_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
)

// A service is one of docker-compose.yml, as Compose itself reads it.
type service struct {
	Image   string
	Command []string
	Ports   []struct {
		HostIP string `json:"host_ip"`
	}
	Volumes     []struct{ Type, Source, Target string }
	Healthcheck struct{ Test []string }
}

func composeServices(t *testing.T) map[string]service {
	cmd := exec.Command(program.Need(t, "docker-compose"), "config", "--format", "json")
	cmd.Dir, cmd.Stderr = "../..", t.Output()
	var file struct{ Services map[string]service }
	if out, err := cmd.Output(); err != nil || json.Unmarshal(out, &file) != nil || len(file.Services) == 0 {
		t.Fatalf("docker-compose config gave %v: %s", err, out)
	}
	return file.Services
}

func TestTheStackIsPinnedAndLocal(t *testing.T) {
	t.Parallel()
	for name, s := range composeServices(t) {
		if s.Image != "" && !regexp.MustCompile(`:v?\d+\.\d+\.\d+`).MatchString(s.Image) {
			t.Errorf("%s: image %s is not pinned", name, s.Image)
		}
		for _, port := range s.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes a port on %q", name, port.HostIP)
			}
		}
		for _, v := range s.Volumes {
			if _, err := os.Stat(v.Source); v.Type == "bind" && err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

// A stack runs Compose's services as local processes. Their commands and files are the same, except
// that each mount is a temporary folder and each port a free one on loopback.
type stack struct {
	t        *testing.T
	services map[string]service
	root     string
	ports    map[string]string
}

var (
	stackAddress = regexp.MustCompile(`(redis|cloud|proxy|127\.0\.0\.1)?:(6379|8080|8081|9000|9090)\b`)
	stackPath    = regexp.MustCompile(`(^|[ =])(/(stack|secrets|data|config|prometheus))\b`)
)

// local rewrites the addresses and paths in a command or a file to those of this test.
func (s *stack) local(text string) string {
	text = stackAddress.ReplaceAllStringFunc(text, func(address string) string {
		return "127.0.0.1:" + s.ports[address[len(address)-4:]]
	})
	text = strings.NewReplacer(
		"port 6379", "bind 127.0.0.1\nport "+s.ports["6379"],
		"-p 6379", "-p "+s.ports["6379"],
		"$$", "$",
	).Replace(text)
	return stackPath.ReplaceAllString(text, "${1}"+s.root+"$2")
}

func (s *stack) command(words ...string) *exec.Cmd {
	cmd := exec.Command(words[0])
	for _, word := range words[1:] {
		cmd.Args = append(cmd.Args, s.local(word))
	}
	cmd.Env = append(os.Environ(), "HOME="+s.root, "XDG_CONFIG_HOME=", "DEVICEFLOW_TOKEN=")
	return cmd
}

// up starts a service under its image's entry point, and waits for its health check.
func (s *stack) up(name string, entrypoint ...string) *program.Process {
	service := s.services[name]
	for _, v := range service.Volumes {
		expect.Must(0, os.MkdirAll(s.root+v.Target, 0o700))
		files, _ := filepath.Glob(filepath.Join(v.Source, "*"))
		for _, file := range files {
			if copied := filepath.Join(s.root+v.Target, filepath.Base(file)); v.Type == "bind" {
				expect.Must(0, os.WriteFile(copied, []byte(s.local(string(expect.Must(os.ReadFile(file))))), 0o600))
			}
		}
	}
	p := program.Start(s.t, s.command(append(entrypoint, service.Command...)...))
	if check := service.Healthcheck.Test; len(check) > 0 {
		rig.Eventually(s.t, func() error { return s.command(check[1:]...).Run() })
	}
	return p
}

// query returns the values that Prometheus has for an expression now.
func (s *stack) query(expression string) (values []string, err error) {
	answer, err := http.Get(s.local("http://:9090/api/v1/query?query=") + url.QueryEscape(expression))
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	var body struct {
		Error string
		Data  struct{ Result []struct{ Value [2]any } }
	}
	if err := json.NewDecoder(answer.Body).Decode(&body); err != nil || len(body.Data.Result) == 0 {
		return nil, fmt.Errorf("no data for %s (%s, %w)", expression, body.Error, err)
	}
	for _, sample := range body.Data.Result {
		values = append(values, fmt.Sprint(sample.Value[1]))
	}
	return values, nil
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

func TestTheStackShowsShapedTraffic(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	for _, name := range []string{"redis-server", "redis-cli", "prometheus", "wget"} {
		program.Need(t, name)
	}
	s := &stack{t: t, services: composeServices(t), root: t.TempDir(), ports: map[string]string{}}
	for _, port := range []string{"6379", "8080", "8081", "9000", "9090"} {
		s.ports[port] = program.FreePort(t)
	}
	deviceflow := rig.Binary(t)
	s.up("prometheus", "prometheus")
	if state := expect.Must(s.up("secrets").Wait()); !state.Success() {
		t.Fatal("making the secrets ended with", state)
	}
	s.up("redis")
	s.up("cloud", deviceflow)
	s.up("proxy", deviceflow)
	s.up("devices", deviceflow)

	// The round is part way out, as only a shaped one can be for long.
	shaping := []string{"deviceflow_delivered_total > 10 and deviceflow_shelved > 10 and deviceflow_dropped_total > 0"}
	for _, expression := range append(shaping, shippedQueries(t)...) {
		rig.Eventually(t, func() error {
			values, err := s.query(expression)
			if err == nil && values[0] == "NaN" {
				return fmt.Errorf("%s is NaN", expression)
			}
			return err
		})
	}
	out, _ := s.command("sh", "-c", "redis-cli -p 6379 ping").CombinedOutput()
	rig.Contains(t, string(out), "NOAUTH")
	rig.Contains(t, string(expect.Must(s.command(deviceflow, "flows", "list", "--admin", ":8081").Output())), "updates")
}

func TestAlertsFire(t *testing.T) {
	t.Parallel()
	out, err := exec.Command(program.Need(t, "promtool"), "test", "rules", "../../dashboards/prometheus/alerts_test.yaml").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
