// Package ray plays logical devices on a Ray cluster. Ray places the workers, which are jobs; each
// calls its task's gateway for work, and sends back its devices' messages for the task's proxy.
//
// It serves the deviceflow command, and its names may change in any release.
package ray

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/simdc/deviceflow/alloc"
)

// TokenVariable is where Ray's own tools look for the token of a cluster that needs one.
const TokenVariable = "RAY_AUTH_TOKEN"

// httpClient ignores HTTP_PROXY, so credentials go to the cluster and nowhere else.
var httpClient = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Timeout:       30 * time.Second,
}

// A Cluster is the address of a Ray dashboard, which serves the Jobs API.
type Cluster string

// ParseCluster takes a URL, or host:port. It gives one spelling, by which a pool can know the cluster.
func ParseCluster(address string) (Cluster, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || !isDashboardURL(u) {
		return "", errors.New("give the address of Ray's dashboard, such as http://127.0.0.1:8265")
	}
	return Cluster(u.Scheme + "://" + strings.ToLower(u.Host) + strings.TrimRight(u.EscapedPath(), "/")), nil
}

func isDashboardURL(u *url.URL) bool {
	isHTTP := u.Scheme == "http" || u.Scheme == "https"
	return isHTTP && u.Hostname() != "" && u.User == nil && u.RawQuery == ""
}

// call makes one request of the dashboard. It sends body, unless that is nil, and reads the answer into result, both as JSON.
func (c Cluster) call(ctx context.Context, method, path string, body, result any) error {
	var payload bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&payload).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, string(c)+path, &payload)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if token := os.Getenv(TokenVariable); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	answer, err := httpClient.Do(request)
	if cause, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("no Ray dashboard answers at %s: %w", c, cause.Err)
	}
	defer answer.Body.Close()
	if answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden {
		return fmt.Errorf("the Ray cluster at %s answered %s: set %s to its token", c, answer.Status, TokenVariable)
	}
	if answer.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(answer.Body, 64<<10))
		return fmt.Errorf("the Ray cluster at %s answered %s: %s", c, answer.Status, lastLines(string(text), 2))
	}
	if err := json.NewDecoder(answer.Body).Decode(result); err != nil {
		return fmt.Errorf("%s does not answer as a Ray dashboard does: %w", c, err)
	}
	return nil
}

// lastLines keeps the end of a traceback or a log, which is where the cause is.
func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text[max(0, len(text)-1000):]), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], " | ")
}

// Resources are cores, bytes and cards.
type Resources struct {
	CPU    float64 `json:"CPU"`
	Memory float64 `json:"memory"`
	GPU    float64 `json:"GPU"`
}

func (r Resources) String() string {
	return fmt.Sprintf("cpu %s, memory %s and gpu %s", alloc.CPU.Format(r.CPU), alloc.Memory.Format(r.Memory), alloc.GPU.Format(r.GPU))
}

// cards returns the GPUs to the nearest thousandth, as a pool counts them. Without rounding, 25 bundles
// of 0.28 cards would be 7.000000000000001, which Ray does not take for a whole number.
func (r Resources) cards() float64 { return alloc.GPU.Units(alloc.GPU.Amount(r.GPU)) }

// Check says why Ray would refuse a job that needs r, however large the cluster, or returns nil.
func (r Resources) Check() error {
	if cards := r.cards(); cards > 1 && cards != math.Trunc(cards) {
		return fmt.Errorf("one device needs %v GPUs, and Ray gives only a part of one card or whole cards; "+
			"make bundle.gpu times bundles_per_device at most 1, or a whole number", cards)
	}
	return nil
}

// Amounts returns the sum of some resources, as the amounts that a pool counts for this cluster.
func (c Cluster) Amounts(parts ...Resources) alloc.Amounts {
	var sum Resources
	for _, r := range parts {
		sum.CPU += r.CPU
		sum.Memory += r.Memory
		sum.GPU += r.GPU
	}
	return alloc.Bundle(string(c), sum.CPU, sum.Memory, sum.GPU)
}

// Nodes returns the capacity of each running node.
func (c Cluster) Nodes(ctx context.Context) ([]Resources, error) {
	nodes, err := c.nodes(ctx)
	var capacities []Resources
	for _, node := range nodes {
		capacities = append(capacities, node.Total)
	}
	return capacities, err
}

// A node is one of Ray's, as the dashboard reports it. A machine may run several.
type node struct {
	ID    string    `json:"node_id"`
	IP    string    `json:"node_ip"`
	Total Resources `json:"resources_total"`
}

// nodes returns the running nodes.
func (c Cluster) nodes(ctx context.Context) ([]node, error) {
	var answer struct {
		Data struct{ Result struct{ Result []node } }
	}
	const livingNodes = "/api/v0/nodes?limit=10000&filter_keys=state&filter_predicates=%3D&filter_values=ALIVE"
	err := c.call(ctx, http.MethodGet, livingNodes, nil, &answer)
	return answer.Data.Result.Result, err
}

// Used returns the cores and memory that the nodes measure as in use, by anything.
func (c Cluster) Used(ctx context.Context) (used Resources, err error) {
	var answer struct {
		Data struct {
			Summary []struct {
				IP     string
				CPU    float64    // percent
				CPUs   [1]float64 // cores
				Mem    [2]float64 // total, available
				Raylet struct{ State string }
			}
		}
	}
	err = c.call(ctx, http.MethodGet, "/nodes?view=summary", nil, &answer)
	counted := map[string]bool{} // nodes on one machine all measure the whole of it
	for _, node := range answer.Data.Summary {
		if node.Raylet.State == "ALIVE" && !counted[node.IP] {
			counted[node.IP] = true
			used.CPU += node.CPU / 100 * node.CPUs[0]
			used.Memory += node.Mem[0] - node.Mem[1]
		}
	}
	return used, err
}

// A job is the state of a Ray job, as the dashboard reports it.
type job struct{ Status, Message string }

func (j job) ended() bool {
	return j.Status == "SUCCEEDED" || j.Status == "FAILED" || j.Status == "STOPPED"
}

// A jobSpec says what Ray is to run, and where.
type jobSpec struct {
	command string
	need    Resources
	// nodeID is empty if any node will do.
	nodeID string
}

func (c Cluster) submit(ctx context.Context, id string, spec jobSpec, env map[string]string) error {
	request := map[string]any{
		"submission_id": id, "entrypoint": spec.command, "runtime_env": map[string]any{"env_vars": env},
		"entrypoint_num_cpus": spec.need.CPU, "entrypoint_memory": int64(spec.need.Memory), "entrypoint_num_gpus": spec.need.cards(),
	}
	if spec.nodeID != "" {
		request["entrypoint_label_selector"] = map[string]string{"ray.io/node-id": spec.nodeID}
	}
	return c.call(ctx, http.MethodPost, "/api/jobs/", request, &struct{}{})
}

func (c Cluster) job(ctx context.Context, id string) (j job, err error) {
	err = c.call(ctx, http.MethodGet, "/api/jobs/"+id, nil, &j)
	return j, err
}

func (c Cluster) stop(ctx context.Context, id string) error {
	return c.call(ctx, http.MethodPost, "/api/jobs/"+id+"/stop", nil, &struct{}{})
}
