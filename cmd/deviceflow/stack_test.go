//go:build unix

package main_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/program"
)

// A service is one of docker-compose.yml, as Compose itself reads it.
type service struct {
	Image string
	Ports []struct {
		HostIP string `json:"host_ip"`
	}
	Volumes []struct{ Type, Source string }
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

func TestAlertsFire(t *testing.T) {
	t.Parallel()
	out, err := exec.Command(program.Need(t, "promtool"), "test", "rules", "../../dashboards/prometheus/alerts_test.yaml").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
