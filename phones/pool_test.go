package phones_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/phonerig"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/phones/meter"
	"github.com/simdc/deviceflow/sim/operator"
)

var (
	regression = phones.Work{Operators: []operator.Spec{{Use: operator.LogisticRegression}}}
	model      = &operator.Model{Version: 1, Weights: []float32{0.5, -0.25, 0, 0.125, 1, 0, 0}}
)

func prepare(round int) func(*operator.Turn, int) {
	return func(t *operator.Turn, device int) {
		t.Clear()
		t.Round = round
		t.Device = fmt.Sprint("d", device)
		t.Model = model
		t.Rows = operator.Rows{
			Width:    2,
			Features: []uint32{uint32(device % 7), 1, 2, uint32(device % 5)},
			Labels:   []uint8{1, uint8(device % 2)},
		}
	}
}

type played struct {
	update operator.Update
	data   string
	err    error
}

// play plays n devices, and fails the test if any is reported twice.
func play(ctx context.Context, t *testing.T, team *phones.Pool, round, n int) (map[int]played, error) {
	var mu sync.Mutex
	results, devices := map[int]played{}, make([]int, n)
	for i := range devices {
		devices[i] = i
	}
	report := func(device int, turn *operator.Turn, err error) {
		mu.Lock()
		defer mu.Unlock()
		if _, twice := results[device]; twice {
			t.Errorf("device %d was reported twice", device)
		}
		u := turn.Update
		results[device] = played{
			update: operator.Update{Samples: u.Samples, Indices: slices.Clone(u.Indices), Deltas: slices.Clone(u.Deltas)},
			data:   string(turn.Data),
			err:    err,
		}
	}
	return results, team.Play(ctx, phones.Round{Devices: devices, Prepare: prepare(round), Report: report})
}

// trains requires that the team gives, for each of n devices, exactly the update that this process does.
func trains(t *testing.T, team *phones.Pool, round, n int) {
	t.Helper()
	results, err := play(t.Context(), t, team, round, n)
	if err != nil || len(results) != n {
		t.Fatalf("%d of %d devices were played: %v", len(results), n, err)
	}
	here, _ := regression.Operators[0].New(operator.Env{})
	for device, got := range results {
		var want operator.Turn
		prepare(round)(&want, device)
		if err := here.Apply(t.Context(), &want); err != nil || got.err != nil || !reflect.DeepEqual(got.update, want.Update) {
			t.Fatalf("device %d gave %+v, want %+v (%v)", device, got, want.Update, err)
		}
	}
}

func gather(t *testing.T, c *phones.Cluster, call phones.Request, work phones.Work) *phones.Pool {
	t.Helper()
	call.Grade = "high"
	team, err := c.StartPool(t.Context(), call, work)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { team.Close(t.Context()) })
	return team
}

func TestALostPhonesDevicesRunElsewhere(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		harm func(*phonerig.Phone)
		full bool
		says string
	}{
		"unplugged mid-push": {harm: func(p *phonerig.Phone) { p.After("sync:", 500_000, p.Unplug) }, says: "is lost"},
		"unplugged mid-run":  {harm: func(p *phonerig.Phone) { p.After("deviceflow-phone", 1, p.Unplug) }, says: "is lost"},
		"hung mid-push":      {harm: func(p *phonerig.Phone) { p.After("sync:", 500_000, p.Hang) }, says: "no answer within 3s"},
		"hung mid-run":       {harm: func(p *phonerig.Phone) { p.After("deviceflow-phone", 1, p.Hang) }, says: "no answer within 3s"},
		"full":               {harm: func(*phonerig.Phone) {}, full: true, says: "its storage is full"},
	} {
		t.Run(name, func(t *testing.T) {
			if strings.HasSuffix(name, "mid-push") {
				program.Slow(t) // The mid-run cases are the quick tests of these faults.
			}
			t.Parallel()
			lab := phonerig.New(t, with(phonerig.Stock, func(p *phonerig.Profile) { p.FullDisk = c.full }), phonerig.Guarded)
			all := cluster(t, lab, phones.Config{Patience: units.Duration(3 * time.Second)})
			c.harm(lab.Phones[0])
			team := gather(t, all, phones.Request{Phones: 2}, regression)
			trains(t, team, 1, 200)
			trains(t, team, 2, 10)

			outcome := team.Close(t.Context())
			if outcome.Played != 210 || len(outcome.Losses) != 1 || all.Capacity()["high"] != 1 {
				t.Errorf("the outcome is %+v, and the capacity %v", outcome, all.Capacity())
			}
			rig.Contains(t, strings.Join(outcome.Losses, ""), "phone "+lab.Phones[0].Serial, c.says)
			lab.Phones[0].Recover()
			rig.Eventually(t, lab.Tidy)
		})
	}
}

func TestASparePhoneTakesOverUntilNoneIsLeft(t *testing.T) {
	t.Parallel()
	lab := phonerig.New(t, phonerig.Stock, phonerig.Stock)
	team := gather(t, cluster(t, lab, phones.Config{}), phones.Request{Phones: 1}, regression)
	for _, p := range lab.Phones {
		p.After("deviceflow-phone", 3000, p.Unplug)
	}
	trains(t, team, 1, 40) // more than one phone lasts for
	results, err := play(t.Context(), t, team, 2, 100)
	if len(results) == 100 || slices.ContainsFunc([]int{0, len(results) - 1}, func(d int) bool { return results[d].err != nil }) {
		t.Errorf("with no phone left, the results are %v", results)
	}
	rig.Contains(t, fmt.Sprint(err), "no phone is left of grade high", "is lost")
	rig.Eventually(t, lab.Tidy)
}

// answering is an operator in the shell's language. Device d1 crashes it, and d2 hangs it.
const answering = `answer() {
	device=${1##*\"device\":\"}; device=${device%%\"*}
	case $device in d1) echo "out of memory" >&2; exit 3 ;; d2) sleep 100 & wait ;; esac
	echo "{\"device\": \"$device\", \"data\": \"$2\"}"
}
`

func TestUsersOwnOperators(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		form        operator.OnPhone
		text, crash string
	}{
		"binary": {
			operator.OnPhone{Binary: []string{hostile, "Simulated Stock"}},
			`while read -r line; do answer "$line" "$1"; done`, "out of memory",
		},
		"script": {
			operator.OnPhone{Script: []string{"sh", hostile}},
			`adb shell "cd $DEVICEFLOW_PHONE_DIR; trap '' HUP; sleep 100 >/dev/null 2>&1 &" </dev/null
			while read -r line; do answer "$line" "$(adb shell getprop ro.product.model </dev/null)"; done`, "out of memory",
		},
		"apk": {
			operator.OnPhone{APK: hostile, App: "com.example.trainer"},
			"# package: com.example.trainer\n" + `getExternalFilesDir deviceflow >/dev/null; cd "$deviceflow_dir" || exit
			while sleep 0.005; do [ -f question.json ] || continue
				line=$(cat question.json); rm question.json; answer "$line" "Simulated Stock" >answer.tmp; mv answer.tmp answer.json
			done`, "the app has ended",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lab, dir := phonerig.New(t, phonerig.Stock), t.TempDir()
			write(t, dir, hostile, "#!/bin/sh\n"+answering+c.text)
			c.form.Timeout = units.Duration(2 * time.Second)
			work := phones.Work{Dir: dir, Operators: []operator.Spec{regression.Operators[0], {Run: []string{"here"}, Phone: &c.form}}}
			team := gather(t, cluster(t, lab, phones.Config{}), phones.Request{Phones: 1}, work)
			results, err := play(t.Context(), t, team, 1, 5)
			for _, device := range []int{0, 3, 4} {
				if r := results[device]; err != nil || r.err != nil || r.data != `"Simulated Stock"` || r.update.Samples != 2 {
					t.Errorf("device %d gave %+v, %v", device, r, err)
				}
			}
			rig.Contains(t, fmt.Sprint(results[1].err), "operator 2", "on phone "+lab.Phones[0].Serial, c.crash)
			rig.Contains(t, fmt.Sprint(results[2].err), "no answer within 2s")
			if outcome := team.Close(t.Context()); len(outcome.Losses) > 0 {
				t.Errorf("the phone was blamed: %q", outcome.Losses)
			}
			rig.Eventually(t, lab.Tidy)
		})
	}
}

func TestStoppingEndsProcessesAndRemovesFiles(t *testing.T) {
	t.Parallel()
	lab := phonerig.New(t, phonerig.Stock)
	c := cluster(t, lab, phones.Config{})
	slow := operator.Spec{Use: operator.Payload, With: operator.Settings{Load: operator.Load{Compute: units.Duration(time.Hour)}}}
	team := gather(t, c, phones.Request{Phones: 1, Measured: true}, phones.Work{Operators: []operator.Spec{slow}})
	ctx, stop := context.WithCancel(t.Context())
	lab.Phones[0].After("deviceflow-phone", 1, stop)
	if results, err := play(ctx, t, team, 1, 1); len(results) > 0 || err == nil || c.List()[0].State != phones.Busy {
		t.Errorf("got %v, %v", results, err)
	}
	if outcome := team.Close(ctx); len(outcome.Losses) > 0 || len(outcome.Recordings) != 1 || c.List()[0].State != phones.Free {
		t.Errorf("the outcome is %+v, and the phone is %s", outcome, c.List()[0].State)
	}
	rig.Eventually(t, lab.Tidy)
}

func TestBenchmarkPhonesPlayOneDeviceARound(t *testing.T) {
	t.Parallel()
	lab := phonerig.New(t, with(phonerig.Stock, func(p *phonerig.Profile) { p.Plugged = true }), phonerig.Stock, phonerig.Guarded)
	c := cluster(t, lab, phones.Config{})
	team := gather(t, c, phones.Request{Phones: 2, Measured: true}, regression)
	trains(t, team, 1, 2)
	trains(t, team, 2, 2)
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(c)
	page := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
	labels := fmt.Sprintf(`{grade="high",phone=%q,simulated="true"} `, lab.Phones[2].Serial)
	rig.Contains(t, page.Body.String(),
		"deviceflow_phone_current_amperes"+labels+"0.412\n",
		"deviceflow_phone_voltage_volts"+labels+"3.871\n",
		"deviceflow_phone_energy_joules_total"+labels,
		`deviceflow_phones{grade="high",simulated="true",state="busy"} 2`)

	outcome := team.Close(t.Context())
	if len(outcome.Recordings) != 2 {
		t.Fatalf("there are %d recordings", len(outcome.Recordings))
	}
	for _, r := range outcome.Recordings {
		want := []meter.Stage{meter.Idle, meter.Launch, meter.Training, meter.After, meter.Training, meter.After, meter.Closed}
		if !slices.Equal(stagesOf(r), want) || r.Error != "" {
			t.Fatalf("%s went through %v: %s", r.Model, stagesOf(r), r.Error)
		}
		if s := r.Stages()[4]; s.Round != 2 || s.Invalid || !(s.ADB > 100) || !(s.PSS > 1000) {
			t.Errorf("%s, in the second round: %+v", r.Model, s)
		}
	}
	rig.Eventually(t, lab.Tidy)
}

func TestWhatAScriptSendsOverADBIsUnknown(t *testing.T) {
	t.Parallel()
	work := phones.Work{Operators: []operator.Spec{{Run: []string{"here"}, Phone: &operator.OnPhone{
		Script: []string{"sh", "-c", answering + `while read -r line; do answer "$line"; done`},
	}}}}
	team := gather(t, cluster(t, phonerig.New(t, phonerig.Stock), phones.Config{}), phones.Request{Phones: 1, Measured: true}, work)
	if results, err := play(t.Context(), t, team, 1, 1); err != nil || results[0].err != nil {
		t.Fatalf("got %v, %v", results, err)
	}
	if s := team.Close(t.Context()).Recordings[0].Stages()[training]; s.ADB.Known() || s.CPU.Known() {
		t.Errorf("its training is %+v", s)
	}
}

func TestWorkThatNoPhoneCanDoIsRefused(t *testing.T) {
	t.Parallel()
	lab := phonerig.New(t, phonerig.Stock)
	c := cluster(t, lab, phones.Config{Programs: t.TempDir()})
	for want, spec := range map[string]operator.Spec{
		"go build -o":                regression.Operators[0],
		"say what they run":          {Run: []string{"python3"}},
		"no such file":               {Use: operator.Payload, Phone: &operator.OnPhone{Binary: []string{"train-{arch}"}}},
		`"com.a.b" is not installed`: {Use: operator.Payload, Phone: &operator.OnPhone{App: "com.a.b"}},
	} {
		_, err := c.StartPool(t.Context(), phones.Request{Grade: "high", Phones: 1}, phones.Work{Operators: []operator.Spec{spec}})
		rig.Contains(t, fmt.Sprint(err), want)
	}
	rig.Eventually(t, lab.Tidy)
}

func TestThePhoneProgramBuildsForAndroid(t *testing.T) {
	program.Slow(t) // It compiles the standard library for another system.
	t.Parallel()
	out := filepath.Join(t.TempDir(), "program")
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", out, "../cmd/deviceflow-phone")
	build.Env = append(os.Environ(), "GOOS=android", "GOARCH=arm64", "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
