// Package soak runs the built binary under mixed traffic, a failing upstream and restarts. The traffic is HTTP requests,
// gRPC calls, the messages of WebSockets and gRPC streams, and MQTT to a real mosquitto. Three sites run side by side: one on
// a folder, one with TLS and links, and two replicas on a Redis that is killed and stalled. It is all tests, for Linux:
//
//	go test ./bench/soak -v -timeout 30m -soak.for 20m [-soak.binary FILE] [-artifacts]
//
// Without -soak.for it runs for a few seconds, and only if CI=true.
//
// The counts must balance at every sample, and in the end agree with a ledger that the devices and the
// upstreams keep. A run of ten minutes or more must also keep its memory, goroutines, open files and
// disk flat; gauges_test.go has the rule. With -artifacts, the samples are kept as CSV.
package soak
