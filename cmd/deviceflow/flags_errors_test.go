package main

import (
	"errors"
	"testing"

	"github.com/simdc/deviceflow/internal/strict"
)

func TestAFaultsKeyPathNamesItsFlag(t *testing.T) {
	for path, want := range map[string]string{
		"upstream[1]":                                "--upstream: wrong",
		"upstream_tls.ca":                            "--upstream-ca: wrong",
		"servers[0]":                                 "--server: wrong",
		"flows[0].max_rate":                          "--max-rate: wrong",
		"flows[0].round":                             "--round-messages: wrong",
		"flows[0].strategy.curves[0].f":              "--curve: wrong",
		"flows[0].strategy.curves[0].domain[1]":      "--domain: wrong",
		"flows[0].strategy.curves[0].stages[2].over": "--stages: over: wrong",
		"flows[0].strategy.delay":                    "--delay: wrong",
		"flows[0].strategy.delay.lognormal.sigma":    "--delay: lognormal.sigma: wrong",
		"flows[0].ack_reply.headers.a[b":             "--ack-reply: headers.a[b: wrong",
	} {
		err := inFlagTerms(&strict.Error{Path: path, Err: errors.New("wrong")})
		if !hasType[usageError](err) || err.Error() != want {
			t.Errorf("%s: got %q, want the usage error %q", path, err, want)
		}
	}
}
