package fleet_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// digits is a source in which a device's last digit is how many of its ten rows are clicks.
type digits struct{}

func (digits) Name(device int) string { return strconv.Itoa(device) }

func (digits) Rows(device int, into *operator.Rows) {
	*into = operator.Rows{Labels: append(bytes.Repeat([]byte{1}, device%10), make([]byte, 10-device%10)...)}
}

func alone(e fleet.Executor, n int) []fleet.Share { return []fleet.Share{{Executor: e, Devices: n}} }

func newFleet(t *testing.T, sizes ...int) *fleet.Fleet {
	f, first := &fleet.Fleet{InOrder: true}, 0
	for i, n := range sizes {
		local, err := fleet.NewLocal([]operator.Spec{{Use: operator.Payload}}, operator.Env{}, 3)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(local.Close)
		f.Grades = append(f.Grades, &fleet.Grade{
			Name: fmt.Sprint("g", i), Dataset: "d", Data: digits{}, First: first, Devices: n, Shares: alone(local, n),
		})
		first += n
	}
	return f
}

// selectAll returns all of a fleet's devices, in an order.
func selectAll(f *fleet.Fleet, order fleet.Order) fleet.Batch {
	selector := fleet.NewSelector(fleet.SelectorOptions{Grades: f.Grades, Order: order})
	selector.BeginRound(1)
	return fleet.Batch{Round: 1, Devices: selector.Sample(1, 0, 0)}
}

// play returns the devices in the order in which their messages came.
func play(t *testing.T, f *fleet.Fleet, order fleet.Order) (devices []int, err error) {
	err = f.Play(t.Context(), selectAll(f, order), func(_ int, m *fleet.Message, failure error) error {
		if failure != nil {
			return failure
		}
		device, err := strconv.Atoi(strings.TrimPrefix(m.Device, "d/"))
		devices = append(devices, device)
		return err
	})
	return devices, err
}

func eachOnce(devices []int, n int) bool {
	return len(devices) == n && len(slices.Compact(slices.Sorted(slices.Values(devices)))) == n
}

func TestOrders(t *testing.T) {
	// One grade is larger than the reorder buffer, so the other must wait for it.
	const high, low = 6000, 5000
	for order, key := range map[fleet.Order]func(int) int{
		fleet.ByGrade:       func(device int) int { return min(device/high, 1) },
		fleet.HighClickRate: func(device int) int { return -(device % 10) },
		fleet.LowClickRate:  func(device int) int { return device % 10 },
	} {
		f := newFleet(t, high, low)
		devices, err := play(t, f, order)
		if err != nil || !eachOnce(devices, high+low) || !slices.IsSortedFunc(devices, func(a, b int) int { return key(a) - key(b) }) {
			t.Errorf("%s: %d devices, beginning with %v: %v", order, len(devices), devices[:20], err)
		}
	}
}

// flaky reports its first devices twice, and is then lost if any are left.
type flaky struct{ lasts, played int }

func (e *flaky) Play(_ context.Context, job fleet.Job, report func(fleet.Result)) error {
	for _, device := range job.Devices {
		if e.played == e.lasts {
			return errors.New("unplugged")
		}
		var turn operator.Turn
		job.Prepare(&turn, device)
		report(fleet.Result{Device: device, Turn: &turn})
		report(fleet.Result{Device: device, Err: errors.New("a repeat")})
		e.played++
	}
	return nil
}

func TestALostExecutorsDevicesArePlayedElsewhereOnce(t *testing.T) {
	const n = 12_000
	f := newFleet(t, n)
	want, _ := play(t, f, fleet.Random)
	local, measured := f.Grades[0].Shares[0].Executor, &flaky{lasts: n}
	f.Grades[0].Shares = []fleet.Share{{Executor: &flaky{lasts: 5}, Devices: 1000}, {Executor: measured, Devices: 1, Exact: true},
		{Executor: &flaky{lasts: 1005}, Devices: 999}, {Executor: local, Devices: n - 2000}}
	if got, err := play(t, f, fleet.Random); err != nil || !slices.Equal(got, want) || measured.played != 1 {
		t.Errorf("%d messages came, %d of them from the exact share: %v", len(got), measured.played, err)
	}
	f.Grades[0].Shares = alone(&flaky{lasts: 5}, n)
	const noneLeft = "no executor is left for 11995 devices of grade g0: unplugged"
	if _, err := play(t, f, fleet.Random); err == nil || !strings.Contains(err.Error(), noneLeft) {
		t.Errorf("got %v", err)
	}
}

func TestASmallBatchKeepsTheSplitOfItsGrade(t *testing.T) {
	f := newFleet(t, 100)
	servers, phones, measured := &flaky{lasts: 100}, &flaky{lasts: 100}, &flaky{lasts: 100}
	f.Grades[0].Shares = []fleet.Share{
		{Executor: servers, Devices: 66}, {Executor: phones, Devices: 33}, {Executor: measured, Devices: 1, Exact: true},
	}
	batch := selectAll(f, fleet.Random)
	batch.Devices = batch.Devices[:4]
	err := f.Play(t.Context(), batch, func(_ int, _ *fleet.Message, failure error) error { return failure })
	if err != nil || servers.played != 2 || phones.played != 1 || measured.played != 1 {
		t.Errorf("the shares played %d, %d and %d: %v", servers.played, phones.played, measured.played, err)
	}
}

func TestAnErrorOfSendEndsTheRound(t *testing.T) {
	full := errors.New("full")
	f := newFleet(t, 9000, 9000)
	err := f.Play(t.Context(), selectAll(f, fleet.Random), func(int, *fleet.Message, error) error { return full })
	if !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
}

func TestTheUplinkOutlastsAProxyThatIsBusy(t *testing.T) {
	var (
		mu       sync.Mutex
		requests int
		taken    = map[string]bool{}
	)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		requests++
		switch {
		case string(body) == "huge":
			http.Error(w, "over the limit", http.StatusRequestEntityTooLarge)
		case requests%50 == 0:
			panic(http.ErrAbortHandler)
		case requests%21 == 0:
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			taken[r.Header.Get(fleet.MessageHeader)+"="+string(body)] = true
		}
	}))
	defer proxy.Close()
	carry := func(bodies ...string) error {
		uplink := fleet.Uplink{URL: proxy.URL, Connections: 4, RetryFor: time.Minute}
		return uplink.Send(t.Context(), func(_ context.Context, send func(*fleet.Message) error) (err error) {
			for _, body := range bodies {
				err = errors.Join(err, send(&fleet.Message{Key: body, Device: "d/1", Body: []byte(body)}))
			}
			return err
		})
	}
	var bodies []string
	for i := range 300 {
		bodies = append(bodies, strconv.Itoa(i))
	}
	if err := carry(bodies...); err != nil {
		t.Fatal(err)
	}
	mu.Lock()
	missing := slices.DeleteFunc(bodies, func(body string) bool { return taken[body+"="+body] })
	mu.Unlock()
	if len(missing) > 0 {
		t.Errorf("%v never came", missing)
	}
	if err := carry("huge"); err == nil || !strings.Contains(err.Error(), "d/1: status 413: over the limit") {
		t.Errorf("got %v", err)
	}
}
