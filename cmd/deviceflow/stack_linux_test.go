package main_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/fence"
	"github.com/simdc/deviceflow/internal/rig/podmanrig"
	"github.com/simdc/deviceflow/internal/rig/program"
)

// The addresses that the stack publishes, and the credential that the test's devices send.
const (
	stackDevices     = "http://127.0.0.1:8080"
	stackAdmin       = "http://127.0.0.1:8081"
	deviceCredential = "credential-of-a-device"
)

func TestTheStackInContainers(t *testing.T) {
	program.Slow(t)
	if rig.HasRaceDetector() {
		t.Skip("the containers' binary has no race detector, so .ci/run runs this test in a step of its own")
	}
	if !fence.Inside() { // The image is built where no module can be downloaded.
		podmanrig.Output(t, exec.Command("go", "mod", "download"))
	}
	needs := append([]string{"docker-compose", "redis-server", "prometheus", "haproxy"}, podmanrig.Programs...)
	if !fence.Enter(t, needs...) {
		return
	}
	engine := podmanrig.Start(t)
	buildImages(t, engine)
	t.Run("example", func(t *testing.T) { checkTheExampleShowsShapedTraffic(newStack(t, engine, "")) })
	t.Run("own service", func(t *testing.T) {
		s := startBeforeOwnService(t, engine)
		s.checkTwoProxiesKeepOneSchedule()
		s.checkKillsLoseNothingAcknowledged()
		s.checkLogsHoldNoCredential()
	})
}

func checkTheExampleShowsShapedTraffic(s *stack) {
	s.up()
	// The round is part way out, as only a shaped one can be for long.
	s.awaitSample("deviceflow_delivered_total > 10 and deviceflow_shelved > 10 and deviceflow_dropped_total > 0")
	for _, expression := range shippedQueries(s.t) {
		s.awaitSample(expression)
	}
	rig.Contains(s.t, s.compose("exec", "-T", "proxy", "deviceflow", "flows", "list"), "updates")
	rig.Contains(s.t, s.compose("exec", "-T", "redis", "redis-cli", "ping"), "NOAUTH")
	s.checkLogsHoldNoCredential()
}

func (s *stack) checkLogsHoldNoCredential() {
	logs := s.compose("logs")
	rig.Contains(s.t, logs, "proxy-1", "redis-1")
	for _, credential := range []string{s.read("/secrets/redis-password"), s.read(".config/deviceflow/token"), deviceCredential} {
		if strings.Contains(logs, credential) {
			s.t.Errorf("the logs hold %q:\n%s", credential, logs)
		}
	}
}

// An ownStack has two proxies, and stands before a service of the test's.
type ownStack struct {
	*stack
	token string
	// received has the body of each POST that has reached the service.
	received sync.Map
}

func startBeforeOwnService(t *testing.T, engine *podmanrig.Engine) *ownStack {
	s := &ownStack{stack: newStack(t, engine, "http://host.containers.internal:9000")}
	service := &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil && r.Method == http.MethodPost {
			s.received.Store(string(body), true)
		}
	})}
	listener := expect.Must(net.Listen("tcp", ":9000")) // Inside the fence, only the containers can reach it.
	go func() { _ = service.Serve(listener) }()
	t.Cleanup(func() { _ = service.Close() })

	s.up("--scale=proxy=2")
	if services := s.compose("ps", "--all", "--services"); strings.Contains(services, "devices") {
		t.Fatalf("the example's fleet runs before the user's service:\n%s", services)
	}
	s.token = s.read(".config/deviceflow/token")
	return s
}

// control calls the control API until it answers.
func (s *ownStack) control(method, path, body string) (answer string) {
	s.t.Helper()
	rig.Eventually(s.t, func() (err error) {
		answer, err = callOnNewConnection(method, stackAdmin+path, s.token, body)
		return err
	})
	return answer
}

// makeFlow makes a flow for the path /id that releases batches of a size, and waits until both proxies have it.
func (s *ownStack) makeFlow(id string, batch int) {
	const settings = `{"match": {"path": "/%s"}, "reply": "ack", "strategy": {"batches": [%d], "max_wait": "1h"}}`
	s.control("PUT", "/v1/flows/"+id, fmt.Sprintf(settings, id, batch))
	s.awaitSample(fmt.Sprintf(`count(deviceflow_held_requests{flow=%q}) == 2`, id))
}

func (s *ownStack) awaitReceived(bodies []string) {
	s.t.Helper()
	for _, body := range bodies {
		rig.Until(s.t, "the service has "+body, func() bool {
			_, ok := s.received.Load(body)
			return ok
		})
	}
}

// Each proxy takes a part of one batch, so that neither could release it by a count of its own.
func (s *ownStack) checkTwoProxiesKeepOneSchedule() {
	bodies := rig.Numbered("batched", 40)
	s.makeFlow("batched", len(bodies))
	replicas := strings.Fields(s.compose("ps", "--quiet", "proxy"))
	for i, body := range bodies {
		if i == len(bodies)-1 {
			var status flow.Status
			expect.Must(0, json.Unmarshal([]byte(s.control("GET", "/v1/flows/batched", "")), &status))
			if status.Delivered+status.InFlight > 0 {
				s.t.Fatalf("messages left before their batch was full: %+v", status.Counts)
			}
		}
		const addresses = "--format={{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"
		address := strings.TrimSpace(s.engine.Run("podman", "inspect", addresses, replicas[i%2]))
		expect.Must(callOnNewConnection("POST", "http://"+address+":8080/batched", deviceCredential, body))
	}
	s.awaitReceived(bodies)

	for range 10 {
		expect.Must(callOnNewConnection("GET", stackDevices+"/unshaped", deviceCredential, ""))
	}
	s.awaitSample("count(deviceflow_passed_total > 0) == 2") // The balancer uses both proxies.
}

func (s *ownStack) checkKillsLoseNothingAcknowledged() {
	s.makeFlow("kept", 1_000_000)
	var acknowledged []string
	var count atomic.Int64
	var stop atomic.Bool
	var device sync.WaitGroup
	device.Go(func() {
		for i := 0; !stop.Load() && s.t.Context().Err() == nil; i++ {
			body := "kept" + strconv.Itoa(i)
			if _, err := callOnNewConnection("POST", stackDevices+"/kept", deviceCredential, body); err == nil {
				acknowledged = append(acknowledged, body)
				count.Add(1)
			}
			time.Sleep(5 * time.Millisecond)
		}
	})
	awaitMore := func() {
		goal := count.Load() + 100
		rig.Until(s.t, "more messages are acknowledged", func() bool { return count.Load() >= goal })
	}
	awaitMore()
	s.compose("kill", "--signal=KILL", "redis", "proxy")
	s.up("--scale=proxy=2")
	awaitMore()
	stop.Store(true)
	device.Wait()

	s.control("POST", "/v1/flows/kept/flush", "")
	s.awaitReceived(acknowledged)
}
