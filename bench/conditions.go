//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/simdc/deviceflow/flow"
)

var openssl = &tool{"openssl", "version", debian("openssl", "openssl").obtain}

// conditions say how a race differs from the usual race. The zero value is the usual race.
type conditions struct {
	connections int
	// flows is the contender's number of flows.
	flows int
	// reconnect makes a new connection for every request.
	reconnect bool
	// tls encrypts the connections from wrk to the contender.
	tls bool
	// slow is how long the sink takes to answer.
	slow time.Duration
	// readFirst makes the sink answer only once it has the whole body.
	readFirst bool
	// bothCores lets the contender and its load share both cores.
	bothCores bool
}

func (c conditions) connectionCount() int { return cmp.Or(c.connections, connections) }

// Servers run in folders of the lab's root, which has the certificate.
const certFile, keyFile = "../cert.pem", "../key.pem"

// withConditions returns a lab whose contenders and floods follow c.
func (l *lab) withConditions(ctx context.Context, c conditions) (*lab, error) {
	changed := *l
	changed.conditions = c
	if !c.tls {
		return &changed, nil
	}
	cmd := command(ctx, l.paths[openssl], "req", "-x509", "-nodes", "-subj", "/CN=localhost",
		"-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-out", "cert.pem", "-keyout", "key.pem")
	cmd.Dir = l.root
	if out, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("openssl: %w\n%s", err, out)
	}
	return &changed, nil
}

// spread returns as many copies of the flow floodID as the conditions ask for. Their paths are
// those that wrk.lua makes.
func (c conditions) spread(flows []flow.Flow) []flow.Flow {
	if c.flows == 0 || len(flows) == 0 {
		return flows
	}
	copies := make([]flow.Flow, c.flows)
	for i := range copies {
		copies[i] = flows[0]
		copies[i].ID += strconv.Itoa(i)
		copies[i].Match.Path = pathOf(copies[i].ID)
	}
	return copies
}
