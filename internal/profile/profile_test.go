package profile_test

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/profile"
	"github.com/simdc/deviceflow/internal/strict"
)

func newFleet(network, table string) (*profile.Fleet, error) {
	var n profile.Network
	if _, err := strict.Decode("network", []byte(network), &n); err != nil {
		return nil, err
	}
	if table == "" {
		return profile.NewFleet(n, nil)
	}
	rows, err := profile.ReadTable("fleet.csv", []byte(table))
	if err != nil {
		return nil, err
	}
	return profile.NewFleet(n, rows)
}

func fleetOf(t *testing.T, network, table string) *profile.Fleet {
	t.Helper()
	f, err := newFleet(network, table)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestATableReadsTheSameHoweverItIsSaved(t *testing.T) {
	want := []profile.Profile{
		{Device: "007", Name: "lab", Up: 1.5e6, Down: 5e6, Latency: new(60 * time.Millisecond), Compute: 2500 * time.Millisecond},
		{Name: "rural", Latency: new(time.Duration(0)), Dropout: new(0.25)},
	}
	for _, table := range []string{
		"device,name,up,down,latency,compute,dropout\n007,lab,1.5MB/s,40Mbit/s,60ms,2.5s,\n,rural,,,0,,0.25\n",
		"\ufeffOur fleet\r\n\r\nDevice ID;Name;Upload;Download;RTT;Compute;Dropout\r\n" +
			"007;lab;1,5 MB/s;40\u00a0Mbps;60 ms;2,5 s;\r\n;;;\r\n;rural;;;0;;25 %\r\n",
		"dropout\tcompute\tlatency\tdown\tup\tname\tdevice\n\t2500ms\t0.06s\t5000kB/s\t12Mbit/s\tlab\t007\n0,25\t\t0s\t\t\trural\t",
	} {
		if got := fleetOf(t, "{}", table).Table.Rows; !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v", table, got)
		}
	}
}

func TestFaultsAreNamedWithTheirPlace(t *testing.T) {
	for _, c := range []struct{ network, table, want string }{
		{"{up: 5}", "", `up: "5" is not a rate such as 1MB/s`},
		{"{down: 0MB/s}", "", `down: "0MB/s" is not a rate`},
		{"{latency: 60}", "", "latency: 60 needs a unit"},
		{"{latency: -1s}", "", "latency.fixed: cannot be negative"},
		{"{up: {}}", "", "up: give a rate such as 1MB/s, or one of fixed"},
		{"{up: {uniform: {min: 2MB/s, max: 1MB/s}}}", "", "up.uniform: needs a max above its min, as in {min: 1MB/s, max: 3MB/s}"},
		{"{up: {normal: {sd: 1MB/s}}}", "", "up: a rate must be at least 1B/s"},
		{"{up: {fixed: 1MB/s, per: message}}", "", "up.per: a link's rate is drawn once for each device"},
		{"{}", "speed\n1MB/s", "fleet.csv: no header row has any of the columns"},
		{"{}", "name,up", "fleet.csv: there are no rows"},
		{"{}", "name,up\na,10", `fleet.csv:2: up: "10" is not a rate`},
		{"{}", "name;up\na;1,500kB/s", `fleet.csv:2: up: "1,500kB/s" is not a rate`},
		{"{}", "name,Latency (ms)\na,10", "fleet.csv:1: latency_(ms): call this column latency, and give each cell its unit"},
		{"{}", "up,upload\n1MB/s,2MB/s", "fleet.csv:1: upload: the column up says this already"},
		{"{}", "compute\n-1s", "fleet.csv:2: compute: -1s is negative"},
		{"{}", "dropout\n10", `fleet.csv:2: dropout: "10" is not a chance`},
		{"{}", "name\na\nb\na", `fleet.csv:4: the name "a" is on line 2 already`},
		{"{}", "name,up\na,1MB/s\nTotal,1MB/s", `fleet.csv:3: the row "Total" looks like a total`},
		{"{}", "region,up\nnorth,1MB/s\nSUM (1):,1MB/s\nsouth,2MB/s", `fleet.csv:3: the row "SUM (1):" looks like a total`},
		{"{}", "Device,,\nname,up,down\na,1MB/s,2MB/s", "fleet.csv:2: the row looks like a header"},
		{"{}", "name\na\nName\nb", "fleet.csv:3: the row looks like a header"},
		{"{}", "name;up\na;1.500 kB/s", `fleet.csv:2: up: "1.500 kB/s" has two readings`},
		{"{}", "name\na\na#2", `fleet.csv:3: the name "a#2" is kept for a later deal of the row on line 2`},
		{"{}", "device,name\na,\n,a", `fleet.csv:3: the name "a" is the id of the device on line 2`},
		{"{}", "device\na\na", `fleet.csv:3: the device "a" is on line 2 already`},
	} {
		if _, err := newFleet(c.network, c.table); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %q:\n got %v\nwant %s", c.network, c.table, err, c.want)
		}
	}
}

func TestDoubtfulPartsOfATableAreNoted(t *testing.T) {
	for _, c := range []struct{ table, ignored, footer string }{
		{"name,up,\nslow,1B/s,\naverage,2B/s,\ntotal-3,1.500MB/s,", "", ""},
		{"name,up\nslow,1B/s\nAverage,1B/s", "", "Average"},
		{"name,up\nslow,1B/s\nSource: our lab,", "", "Source: our lab"},
		{"name,\na,1MB/s\nb,2MB/s", "column 2", ""},
	} {
		got := fleetOf(t, "{}", c.table).Table
		if strings.Join(got.Ignored, ", ") != c.ignored || got.Footer != c.footer {
			t.Errorf("%q has the ignored columns %q and the footer %q", c.table, got.Ignored, got.Footer)
		}
	}
}

func TestRowsAreDealtInOrderAndRoundAgain(t *testing.T) {
	f := fleetOf(t, "{up: 9B/s, latency: 1s}", "device,name,up,latency\n,slow,1B/s,\nmine,own,2B/s,0\n,,3B/s,\n")
	if got := f.Connection(); got.Up != 1 {
		t.Errorf("the first connection has %+v", got)
	}
	for _, want := range []struct {
		id, name string
		link     link.Settings
	}{
		{"a", "slow", link.Settings{Up: 1, Latency: time.Second}},
		{"mine", "own", link.Settings{Up: 2}},
		{"b", "b", link.Settings{Up: 3, Latency: time.Second}},
		{"a", "slow", link.Settings{Up: 1, Latency: time.Second}},
		{"c", "slow#2", link.Settings{Up: 1, Latency: time.Second}},
		{"d", "d", link.Settings{Up: 3, Latency: time.Second}},
	} {
		name, settings := f.Device([]byte(want.id))
		if string(name) != want.name || settings != want.link || float64(f.Profile(name).Up) != want.link.Up {
			t.Errorf("%s is %s with %+v and %+v, want %+v", want.id, name, settings, f.Profile(name), want)
		}
	}
}

func TestEachDeviceDrawsItsLinkFromTheSeedAndItsName(t *testing.T) {
	const network = "{up: {lognormal: {median: 1MB/s, sigma: 1}, max: 5MB/s}, down: {normal: {mean: 1MB/s, sd: 1MB/s}}, seed: %d}"
	first, other := fleetOf(t, fmt.Sprintf(network, 1), ""), fleetOf(t, fmt.Sprintf(network, 2), "")
	again := fleetOf(t, fmt.Sprintf(network, 1), "name\n0")

	if said := first.Describe()[0]; !strings.Contains(said, "median of 1MB/s (at most 5MB/s)") {
		t.Errorf("the description leaves out the cap: %s", said)
	}

	var ups, downs []float64
	for i := range 4000 {
		_, s := first.Device(fmt.Append(nil, i))
		ups, downs = append(ups, s.Up), append(downs, s.Down)
	}
	if _, s := again.Device([]byte("a key that is new in each run")); s.Up != ups[0] {
		t.Errorf("the device that is named 0 draws %v, and then %v", ups[0], s.Up)
	}
	if _, s := other.Device([]byte("0")); s.Up == ups[0] {
		t.Error("another seed gives the same draw")
	}
	slices.Sort(ups)
	if median := ups[len(ups)/2]; math.Abs(median/1e6-1) > 0.06 || slices.Max(ups) != 5e6 || slices.Min(downs) != 1e4 {
		t.Errorf("up has a median of %v and a maximum of %v, and down a minimum of %v", median, slices.Max(ups), slices.Min(downs))
	}
}
