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

// conditions say how a race differs from the usual one, which is their zero value.
type conditions struct {
	connections int
	flows       int           // over which the requests are spread
	reconnect   bool          // for every request
	tls         bool          // from wrk to the contender
	slow        time.Duration // how long the sink takes over an answer
	readFirst   bool          // the sink answers only once it has the whole body
	bothCores   bool          // for the contender and its load alike
}

func (c conditions) connectionCount() int { return cmp.Or(c.connections, connections) }

// Servers run in folders of the lab's root, which has the certificate.
const certFile, keyFile = "../cert.pem", "../key.pem"

// under returns a lab whose contenders and floods follow c.
func (l *lab) under(ctx context.Context, c conditions) (*lab, error) {
	changed := *l
	if changed.conditions = c; !c.tls {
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
