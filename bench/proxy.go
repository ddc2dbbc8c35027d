//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/server/api"
)

// A proxy is a running `deviceflow serve`.
type proxy struct {
	*child
	admin    string
	api      *api.Client
	replicas []*proxy // others on its shelf, which close with it
}

func (p *proxy) close() {
	for _, replica := range p.replicas {
		replica.close()
	}
	p.child.close()
}

// startProxy serves the flows on a fresh shelf, with every setting at its default.
func (l *lab) startProxy(ctx context.Context, upstream string, flows ...flow.Flow) (*proxy, error) {
	config := flow.Config{Upstream: flow.URLs{"http://" + upstream}, Flows: l.spread(flows)}
	if l.tls {
		config.TLS = flow.TLS{Cert: certFile, Key: keyFile}
	}
	if l.redis != nil {
		config.Shelf = "redis://" + l.redis.address
		config.Bodies = l.bodies
	}
	p, err := l.startWith(ctx, config)
	for i := 0; err == nil && i < l.replicas; i++ {
		replica, err := l.startWith(ctx, config)
		if err != nil {
			p.close()
			return nil, err
		}
		p.replicas = append(p.replicas, replica)
	}
	return p, err
}

func (l *lab) startWith(ctx context.Context, config flow.Config) (*proxy, error) {
	text, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	dir, err := l.folder(map[string]string{"flows.json": string(text)})
	if err != nil {
		return nil, err
	}
	return l.serve(ctx, dir)
}

// serve starts a proxy on the flow file and the shelf in dir, and returns once /readyz is 200.
func (l *lab) serve(ctx context.Context, dir string) (*proxy, error) {
	c, err := l.spawn(ctx, l.proxyCore, deviceflow, dir,
		"serve", "--tasks", "-c", "flows.json", "--listen", anyLoopbackPort, "--admin", anyLoopbackPort, "--json")
	if err != nil {
		return nil, err
	}
	p := &proxy{child: c}
	if err = p.await(ctx, p.readAddresses); err == nil {
		err = p.await(ctx, func() error { return p.api.Call(ctx, http.MethodGet, "/readyz", nil, nil) })
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *proxy) readAddresses() error {
	var addresses struct{ Listen, Admin string }
	out, err := os.ReadFile(filepath.Join(p.dir, "stdout"))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(out, &addresses); err != nil {
		return fmt.Errorf("no addresses on stdout: %w", err)
	}
	p.address, p.admin = addresses.Listen, addresses.Admin
	p.api, err = api.NewClient(addresses.Admin)
	return err
}

func (p *proxy) counts(ctx context.Context, id string) (counts dispatcher.Counts, err error) {
	err = p.api.Call(ctx, http.MethodGet, "/v1/flows/"+id, nil, &counts)
	return counts, err
}

// awaitCounts returns a flow's counts once they are as wanted.
func (p *proxy) awaitCounts(ctx context.Context, id string, wanted func(dispatcher.Counts) bool) (counts dispatcher.Counts, err error) {
	err = p.await(ctx, func() (err error) {
		if counts, err = p.counts(ctx, id); err == nil && !wanted(counts) {
			return fmt.Errorf("flow %s stands at %+v", id, counts)
		}
		return err
	})
	return counts, err
}

// drained is for awaitCounts.
func drained(c dispatcher.Counts) bool { return c.Shelved+c.InFlight == 0 }

// closeRound changes a flow to f, and closes its round with that strategy.
func (p *proxy) closeRound(ctx context.Context, f flow.Flow) error {
	body, err := json.Marshal(f)
	if err != nil {
		return err
	}
	if err := p.api.Call(ctx, http.MethodPut, "/v1/flows/"+f.ID, bytes.NewReader(body), nil); err != nil {
		return err
	}
	return p.api.Call(ctx, http.MethodPost, "/v1/flows/"+f.ID+"/close", nil, nil)
}
