//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"strings"
)

// A peer is somebody else's server, configured to be as fast as it can on one core.
type peer struct {
	tool   *tool
	args   []string // they name the file "config"
	config string   // with $LISTEN (or $PORT) and $UPSTREAM to fill in
}

// nginxWith returns nginx as a single process, so that its pid accounts for all its work.
// Its buffers take the largest request in one read, and keep it out of temporary files.
func nginxWith(http string) peer {
	return peer{nginx, []string{"-p", ".", "-c", "config", "-e", "stderr"}, `
daemon off;
master_process off;
pid pid;
events { worker_connections 8192; }
http {
	access_log off;
	keepalive_requests 1000000000;
	client_header_buffer_size 64k;
	client_body_buffer_size 64k;
	# Unused, but the defaults are folders that only root may make.
	client_body_temp_path temp;
	proxy_temp_path temp;
	fastcgi_temp_path temp;
	scgi_temp_path temp;
	uwsgi_temp_path temp;
` + http + "}\n"}
}

const nginxUpstream = `
	upstream sink {
		server $UPSTREAM;
		keepalive 1024;
		keepalive_requests 1000000000;
	}`

var nginxProxy = nginxWith(nginxUpstream + `
	server {
		listen $LISTEN backlog=4096;
		location / {
			proxy_pass http://sink;
			proxy_http_version 1.1;
			proxy_set_header Connection "";
		}
	}
`)

// HAProxy's pool of idle connections is a share of maxconn. At 1024 it reconnects all the time,
// and loses half its speed.
var haproxyProxy = peer{haproxy, []string{"-db", "-f", "config"}, `
global
	nbthread 1
	maxconn 4096
	tune.bufsize 65536
listen proxy
	mode http
	bind $LISTEN
	http-reuse always
	timeout connect 10s
	timeout client 1m
	timeout server 1m
	server sink $UPSTREAM
`}

var toxiproxyProxy = peer{toxiproxy, []string{"-host", "127.0.0.1", "-port", "0", "-config", "config"},
	`[{"name": "proxy", "listen": "$LISTEN", "upstream": "$UPSTREAM", "enabled": true}]`}

// with returns the peer with parts of its configuration replaced: old, new, old, new.
func (p peer) with(pairs ...string) peer {
	p.config = strings.NewReplacer(pairs...).Replace(p.config)
	return p
}

// start returns once the peer takes connections.
func (p peer) start(ctx context.Context, l *lab, core int, upstream string) (*child, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(address)
	config := strings.NewReplacer("$LISTEN", address, "$PORT", port, "$UPSTREAM", upstream).Replace(p.config)
	dir, err := l.folder(map[string]string{"config": config})
	if err != nil {
		return nil, err
	}
	c, err := l.spawn(ctx, core, p.tool, dir, p.args...)
	if err != nil {
		return nil, err
	}
	c.address = address
	err = c.await(ctx, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return fmt.Errorf("not listening: %w", err)
		}
		return conn.Close()
	})
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}
