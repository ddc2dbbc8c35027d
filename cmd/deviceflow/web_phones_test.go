//go:build unix

package main_test

import (
	"math"
	"net/http"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/browser"
	"github.com/simdc/deviceflow/internal/rig/phonerig"
	"github.com/simdc/deviceflow/internal/rig/program"
)

func TestAMeasuredPhoneIsDrawnAndItsNameStaysText(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	phone := phonerig.Stock
	phone.Model, phone.Load = hostile, func(seconds float64) float64 { return 400 + 300*math.Sin(seconds) }
	_, file := startPhones(t, phone)
	v := newVisit(t, rig.Command{Args: []string{"--tasks", "--phones", file}})
	v.signIn()
	v.press("Resources")
	v.await(browser.Says(hostile) + " && " + browser.Says("free\thigh"))

	v.server.Call("POST /v1/tasks", `
id: measured
rounds: 10000
operators: [{use: logistic-regression}]
datasets: {ads: {synthetic: {rows_per_device: 5}}}
fleet: [{grade: high, dataset: ads, devices: 1, benchmark_phones: 1}]`, http.StatusCreated)
	v.await(drawn("current") + " && " + browser.Says("3,871 mV") +
		` && document.querySelector(".grid h2").innerText.includes("<img")`)
	v.wantCleanPage()
	v.press("measured")
	v.press("Stop")
	v.see("Delete")
	v.press("Resources")
	v.await(browser.Says("free\thigh") + ` && !document.querySelector("df-chart")`)
	v.wantCleanPage()
}
