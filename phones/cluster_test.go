package phones_test

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/phonerig"
	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/phones/android"
)

func TestListingPhonesOfTwoServers(t *testing.T) {
	t.Parallel()
	near := phonerig.New(t, phonerig.Stock, phonerig.Old, with(phonerig.Stock, func(p *phonerig.Profile) { p.Unauthorized = true }))
	far := phonerig.New(t, phonerig.Inverse)
	wireless, err := near.Make(phonerig.Milli)
	if err == nil {
		err = far.Server.Connect(t.Context(), near.Phones[0].Serial) // a second way to one phone
	}
	if err != nil {
		t.Fatal(err)
	}
	away := strings.TrimPrefix(rig.Refusing(t), "http://")
	c := cluster(t, near, phones.Config{Servers: []string{far.Server.Address}, Connect: []string{wireless.Serial, away}})

	var got []string
	for _, p := range c.List() {
		memory := fmt.Sprintf("%.1f", p.Memory)
		got = append(got, fmt.Sprintln(p.Model, p.Android, p.Cores, p.Gigahertz, memory, p.Battery, p.Simulated, p.Grade, p.State))
	}
	slices.Sort(got)
	if want := `  NaN NaN NaN NaN false  unauthorized
  NaN NaN NaN NaN false  unreachable
Simulated Inverse 9 8 2 3.6 64 true low free
Simulated Milli 11 8 2.3 7.3 64 true low free
Simulated Old 6.0.1 4 1.2 1.8 64 true low free
Simulated Stock 14 8 2.85 11.2 64 true high duplicate
Simulated Stock 14 8 2.85 11.2 64 true high free
`; strings.Join(got, "") != want {
		t.Errorf("got\n%s", strings.Join(got, ""))
	}
	rig.Contains(t, strings.Join(c.Explain(), "\n"),
		"accept its prompt", "Android 7 or later", "the same phone as", away+" is unreachable: failed to connect")
	if got := c.Capacity(); !maps.Equal(got, map[string]int{"high": 1, "low": 2}) {
		t.Errorf("the capacity is %v", got)
	}
}

func TestASilentServerDoesNotKeepAnotherFromConnecting(t *testing.T) {
	t.Parallel()
	lab := phonerig.New(t)
	wireless, err := lab.Make(phonerig.Milli)
	if err != nil {
		t.Fatal(err)
	}
	away := strings.TrimPrefix(rig.Refusing(t), "http://")
	c, err := phones.New(phones.Config{Servers: []string{lab.Server.Address, away}, Connect: []string{wireless.Serial}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	rig.Contains(t, fmt.Sprint(c.Find(t.Context())), "adb server "+away)
	if c.Capacity()["low"] != 1 {
		t.Errorf("the phones are %+v", c.List())
	}
}

func TestPhonesJoinAndLeave(t *testing.T) {
	t.Parallel()
	lab := phonerig.New(t, phonerig.Stock)
	c := cluster(t, lab, phones.Config{})
	ctx, stop := context.WithCancel(t.Context())
	changes := make(chan map[string]int, 10)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() { c.Watch(ctx, func(capacity map[string]int) { changes <- capacity }) })

	if got := <-changes; !maps.Equal(got, map[string]int{"high": 1}) {
		t.Errorf("at first the capacity is %v", got)
	}
	lab.Phones[0].Unplug()
	if _, err := lab.Add(ctx, phonerig.Milli); err != nil {
		t.Fatal(err)
	}
	rig.Until(t, "the one has left and the other has joined", func() bool {
		return len(changes) > 0 && maps.Equal(<-changes, map[string]int{"low": 1})
	})
	rig.Contains(t, strings.Join(c.Explain(), "\n"), "is offline: check its cable")
}

func TestGrades(t *testing.T) {
	config, err := phones.Load(write(t, t.TempDir(), "phones.yaml", `
grades:
  - {grade: rack, labels: [rack-a, cooled]}
  - {grade: pixel, model: ["pixel *"], abi: arm64-v8a}
  - {grade: fast, when: "ghz >= 2.8 && cores >= 8 && android >= 13 && battery > 20"}
  - {grade: small, when: "!(memory > 4)"}`))
	if err != nil {
		t.Fatal(err)
	}
	ruled, _ := phones.New(config, nil)
	standard, _ := phones.New(phones.Config{}, nil)
	for _, c := range []struct {
		phone           phones.Phone
		ruled, standard string
	}{
		{phones.Phone{Labels: []string{"Cooled", "rack-a"}, Memory: 8.1}, "rack", "high"},
		{phones.Phone{Labels: []string{"rack-a"}, Memory: 8}, "", "low"},
		{phones.Phone{Model: "Pixel 8", ABIs: []string{"arm64-v8a"}, Memory: 7.4}, "pixel", "low"},
		{phones.Phone{Model: "Pixel 8", ABIs: []string{"x86_64"}, Memory: 3}, "small", "low"},
		{phones.Phone{Android: "13.1", Gigahertz: 2.8, Cores: 8, Battery: 21, Memory: 11}, "fast", "high"},
		{phones.Phone{Memory: android.Missing()}, "", ""},
	} {
		if got, byDefault := ruled.Grade(c.phone), standard.Grade(c.phone); got != c.ruled || byDefault != c.standard {
			t.Errorf("%+v has the grade %q, and by default %q", c.phone, got, byDefault)
		}
	}
}

func TestFaultsInAPhonesFileAreLocated(t *testing.T) {
	for text, want := range map[string]string{
		"grades: [{grade: a, when: }, {grade: b}]":                      "grades[0]: has no condition",
		"grades:\n- {grade: a, abi: x}\n- {grade: b, when: memroy > 8}": "phones.yaml:3: grades[1].when",
		"grades: [{when: cores > 4}]":                                   "name the grade",
		"grades: [{grade: a, model: '['}]":                              "grades[0].model",
		"\nconnect: [-x]":                                               `phones.yaml:2: connect[0]: expected HOST or HOST:PORT, not "-x"`,
		"servers: [lab:port]":                                           "servers[0]",
		"phones: {A1: {current: mA}}":                                   "-uA, +uA, -mA or +mA",
		"sample_every: 1ms":                                             "too short",
		"server: [local]":                                               `did you mean "servers"`,
	} {
		_, err := phones.Load(write(t, t.TempDir(), "phones.yaml", text))
		rig.Contains(t, fmt.Sprint(err), want)
	}
	dir := t.TempDir()
	config, err := phones.Load(write(t, dir, "phones.yaml", "{adb: adb, programs: bin}"))
	if err != nil || config.ADB != "adb" || config.Programs != filepath.Join(dir, "bin") {
		t.Errorf("got %+v, %v", config, err)
	}
}
