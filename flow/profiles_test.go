package flow_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/flow/config"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
)

// table saves a table, and returns its path.
func table(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "table.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func from(device string) string { return rig.Request("POST /update", "", "X-Device-Id: "+device) }

func TestProfilesNameDevicesInJournalsAndAvailabilityTables(t *testing.T) {
	t.Parallel()
	journal, devices := deviceJournal(t)
	p, up := start(t, journal+"profiles: "+table(t, "device,name\n,awake\n,asleep\nkey-9,lab\n")+`
flows:
  - id: f
    strategy: {availability: {offline: drop, file: `+table(t, "device,from,until\nasleep,9000,9001\n")+`}}`)

	for _, c := range []struct {
		id     string
		status int
	}{{"key-1", 200}, {"key-9", 200}, {"key-2", 503}, {"key-1", 200}, {"key-3", 200}, {"key-4", 503}} {
		p.Say(from(c.id)).Answer(c.status)
	}
	p.AwaitSettled("f")
	equal(t, "the journal's devices", devices(p), "asleep asleep#2 awake awake awake#2 lab")
	equal(t, "the id at the upstream", up.Received()[0].Header.Get("X-Device-Id"), "key-1")
	equal(t, "a warning was logged", strings.Contains(p.Log.String(), "availability table has none"), false)
}

func TestAProfileGivesALinkAComputeTimeAndADropout(t *testing.T) {
	t.Parallel()
	p, _ := start(t, "profiles: "+table(t, "device,latency,compute,dropout\nfar,300ms,,0\nslow,,300ms,0\nlost,,,100%\n")+`
flows: [{id: f, strategy: {dropout: 1}}]`)
	takes(t, "the far device", linkTime, func() { p.Say(from("far")).Answer(http.StatusOK) })
	takes(t, "the slow device", linkTime, func() { p.Say(from("slow")).Answer(http.StatusOK) })
	p.Say(from("lost")).Answer(http.StatusServiceUnavailable)
	p.Say(from("unlisted")).Answer(http.StatusServiceUnavailable)
}

func TestAPresetNamesTheDeviceOfPassingRequests(t *testing.T) {
	t.Parallel()
	p, _ := start(t, "profiles: "+table(t, "device,latency\n7,300ms\n")+"\nflows: [{id: f, preset: flower, strategy: {batches: [1]}}]")
	pull := rig.Request("POST /v1/fleet/pull-object", field(1, grpcrig.Varint(1, 7)))
	takes(t, "the node's pull", linkTime, func() { p.Say(pull).Answer(http.StatusOK) })
}

func TestTablesThatListNoDeviceCauseWarnings(t *testing.T) {
	t.Parallel()
	p, _ := start(t, "profiles: "+table(t, "device,up,colour\nphone-1,1MB/s,red\n")+`
flows: [{id: f, strategy: {availability: `+table(t, "device,from,until\nphone-1,0,10\n")+`}}]`)
	p.Say(from("Phone_1")).Answer(http.StatusOK)
	p.AwaitLog("the availability table has none of the devices")
	p.AwaitLog("the `device` column of the profiles has none of the devices")
	rig.Contains(t, p.Log.String(), "first_device=Phone_1", "ignored=colour")
}

func TestProfilesCauseAWarningIfNoRequestNamesADevice(t *testing.T) {
	t.Parallel()
	p, _ := start(t, "profiles: "+table(t, "device,up\nphone-1,1MB/s\n"))
	p.Say(rig.Request("POST /update", "", "X-Phone: phone-1")).Answer(http.StatusOK)
	p.AwaitLog("no request has named a device")
}

func TestIdsInTheNameColumnCauseAWarning(t *testing.T) {
	t.Parallel()
	p, _ := start(t, "profiles: "+table(t, "name,up\nphone-1,1MB/s\nphone-2,2MB/s\n"))
	p.Say(from("phone-2")).Answer(http.StatusOK)
	p.AwaitLog("call it `device`")
}

func TestAFlowThatWasStoredWithAnOlderPresetIsFoundOut(t *testing.T) {
	t.Parallel()
	for settings, want := range map[string]bool{
		presetFlow("flower", "strategy: {delay: 1s}"):                           false,
		presetFlow("flower", "strategy: {delay: {bandwidth: 1MB/s}}"):           true,
		slowUp + presetFlow("flower", "strategy: {delay: 1s}"):                  true,
		slowUp + presetFlow("nvflare", "strategy: {delay: {bandwidth: 1MB/s}}"): false,
	} {
		c, err := config.Parse("flows.yaml", []byte(file("http://127.0.0.1:9000", settings)))
		if err != nil {
			t.Fatal(err)
		}
		compiler, flows, err := config.Compile(c)
		if err != nil {
			t.Fatal(err)
		}
		older, err := compiler.CompileStored(flows[0].Given, config.PresetExtras{}, nil)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "today's flow lacks rules under "+settings, flows[0].LacksPassingRules(), false)
		equal(t, "the older flow lacks rules under "+settings, older.LacksPassingRules(), want)
	}
}

func TestSettingsAboutDevicesThatHaveNoEffectCauseWarnings(t *testing.T) {
	t.Parallel()
	for settings, want := range map[string]string{
		"device: X-Phone":                          "`device` has no effect",
		"profiles: " + table(t, "compute\n5s\n"):   "apply only to a flow's messages",
		"profiles: " + table(t, "name\na\nMean\n"): "looks like a summary",
	} {
		p, _ := start(t, settings)
		rig.Contains(t, p.Log.String(), want)
	}
}

func TestTheTopLevelDeviceWinsOverAPresets(t *testing.T) {
	t.Parallel()
	journal, devices := deviceJournal(t)
	p, _ := start(t, journal+"device: X-Phone\n"+presetFlow("nvflare", "strategy: {batches: [1]}"))
	p.Say(rig.Request("POST /result", "", "X-Flare-Device-ID: random", "X-Phone: mine")).Answer(http.StatusOK)
	p.AwaitSettled("f")
	equal(t, "the journal's devices", devices(p), "mine")
}

func TestChangesToLinksNeedARestart(t *testing.T) {
	t.Parallel()
	profiles := table(t, "up\n1MB/s\n")
	parse := func(text string) config.Config {
		c, err := config.Parse("flows.yaml", []byte(file("http://127.0.0.1:9000", "profiles: "+profiles+"\n"+text)))
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	running, _, err := config.Compile(parse("network: {up: 1MB/s}"))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "with the same rate", len(running.NeedRestart(parse("network: {up: 8Mbit/s}"))), 0)

	if err := os.WriteFile(profiles, []byte("up\n2MB/s\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	changed := running.NeedRestart(parse("network: {up: 2MB/s}\ndevice: X-Phone"))
	equal(t, "the changed keys", strings.Join(changed, " "), "device network profiles")
}
