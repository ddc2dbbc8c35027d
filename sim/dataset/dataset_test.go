package dataset_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/sim/dataset"
	"github.com/simdc/deviceflow/sim/operator"
)

const clicks = `id,click,device_id,site,ad
1,1,anna,news,shoes
2,0,ben,shop,news
3,0,anna,news,hats
4,1,cleo,shop,shoes
5,0,anna,shop,shoes
`

func open(t *testing.T, name, text string, spec dataset.Spec, devices int) (*dataset.Set, error) {
	spec.CSV = filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(spec.CSV, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return spec.Open(t.Context(), dataset.Options{Devices: devices, ModelSize: 1 << 18, Seed: 1})
}

func byName(t *testing.T, name, text string, spec dataset.Spec) map[string]operator.Rows {
	t.Helper()
	set, err := open(t, name, text, spec, 3)
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]operator.Rows{}
	for device := range 3 {
		var rows operator.Rows
		set.Rows(device, &rows)
		all[set.Name(device)] = rows
	}
	return all
}

func TestRowsAreSplitByDeviceAndHashedByColumn(t *testing.T) {
	all := byName(t, "a.csv", clicks, dataset.Spec{})
	anna, ben := all["anna"], all["ben"]
	if !slices.Equal(anna.Labels, []uint8{1, 0, 0}) || anna.Width != 3 || ben.Len() != 1 {
		t.Fatalf("got %+v", all)
	}
	// A row is the bias, the ad and the site.
	if r := anna.Row; r(0)[0] != 0 || r(0)[1] != r(2)[1] || r(0)[2] != r(1)[2] || r(0)[1] == r(1)[1] || r(0)[2] == ben.Row(0)[1] {
		t.Errorf("anna has %v, and ben %v", anna.Features, ben.Features)
	}
}

func TestOtherFormsGiveTheSameRows(t *testing.T) {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, _ = zip.Write([]byte(clicks))
	_ = zip.Close()
	const typed = "\uFEFFClicks in May\r\n\r\nAd;Site;Note;User;Bought\r\nshoes;news;a;anna;yes\r\nNews; SHOP;b;ben;0,0\r\n;;;;\r\n" +
		"hats;news;c;anna;FALSE\r\nshoes;shop;d;cleo;1\r\nshoes;shop;e;anna;No\r\n"
	want := byName(t, "a.csv", clicks, dataset.Spec{})
	for _, got := range []map[string]operator.Rows{
		byName(t, "a.csv.gz", packed.String(), dataset.Spec{}),
		byName(t, "a.csv", typed, dataset.Spec{Device: "user", Label: "bought", Features: []string{"site", "ad"}}),
	} {
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestHeldOutDevicesAreNotTrainedOn(t *testing.T) {
	set, err := open(t, "a.csv", clicks, dataset.Spec{}, 2)
	if err != nil {
		t.Fatal(err)
	}
	left := byName(t, "a.csv", clicks, dataset.Spec{})
	delete(left, set.Name(0))
	delete(left, set.Name(1))
	for _, rows := range left {
		if len(left) != 1 || set.TestDevices != 1 || !reflect.DeepEqual(set.Test, rows) {
			t.Errorf("held out %+v, and the fleet left %+v", set.Test, left)
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for _, c := range []struct {
		text string
		spec dataset.Spec
		want string
	}{
		{clicks + "6,2,ben,a,b\n", dataset.Spec{}, `a.csv:7: click: a label is 0 or 1`},
		{clicks + "6,1,,a,b\n", dataset.Spec{}, `a.csv:7: device_id: must name`},
		{clicks + "6,1,Ben,a,b\n", dataset.Spec{}, `a.csv:7: device_id: "Ben" and "ben" differ only in letter case`},
		{clicks + "6,1,Ben,a,b\n7,1,\u00e9,a,b\n8,1,e\u0301,a,b\n", dataset.Spec{MatchCase: true, TestDevices: new(9)}, "has 5 devices"},
		{clicks, dataset.Spec{Label: "bought"}, "bought"},
		{clicks, dataset.Spec{Features: []string{"click"}}, "cannot also be"},
		{clicks, dataset.Spec{TestDevices: new(2)}, "has 3 devices, and the task needs 2 to train and 2 to test"},
	} {
		if _, err := open(t, "a.csv", c.text, c.spec, 2); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

// generate returns the click rate of each of 2,000 devices, and their mean.
func generate(t *testing.T, s dataset.Synthetic, seed int64) (rates []float64, mean float64) {
	set, err := dataset.Spec{Synthetic: &s, TestDevices: new(0)}.Open(t.Context(), dataset.Options{ModelSize: 100, Seed: seed})
	if err != nil {
		t.Fatal(err)
	}
	var rows operator.Rows
	for device := range 2000 {
		set.Rows(device, &rows)
		if slices.Max(rows.Features) >= 100 || len(rows.Features) != 20*rows.Width {
			t.Fatalf("device %d has %v", device, rows)
		}
		rates = append(rates, float64(bytes.Count(rows.Labels, []byte{1}))/20)
		mean += rates[device] / 2000
	}
	return rates, mean
}

func TestSyntheticDevicesDifferAsAsked(t *testing.T) {
	share := func(rates []float64, of func(float64) bool) float64 {
		return float64(len(slices.DeleteFunc(slices.Clone(rates), func(r float64) bool { return !of(r) }))) / float64(len(rates))
	}
	extreme := func(rate float64) bool { return rate == 0 || rate > 0.8 }
	alike, alikeMean := generate(t, dataset.Synthetic{}, 1)
	apart, apartMean := generate(t, dataset.Synthetic{Spread: 2}, 1)
	if math.Abs(alikeMean-0.3) > 0.02 || math.Abs(apartMean-0.3) > 0.02 || share(apart, extreme) < 3*share(alike, extreme) {
		t.Errorf("means %v and %v; extremes %v and %v", alikeMean, apartMean, share(alike, extreme), share(apart, extreme))
	}
	split, _ := generate(t, dataset.Synthetic{Groups: []dataset.Group{{Share: 0.7, ClickRate: 0.9}, {Share: 0.3, ClickRate: 0.1}}}, 1)
	if positive := share(split, func(rate float64) bool { return rate > 0.5 }); math.Abs(positive-0.7) > 0.03 {
		t.Errorf("%v of the devices mostly click", positive)
	}
	again, _ := generate(t, dataset.Synthetic{}, 1)
	other, _ := generate(t, dataset.Synthetic{}, 2)
	if !slices.Equal(again, alike) || slices.Equal(other, alike) {
		t.Error("the data must depend on the seed, and on nothing else")
	}
}

func TestReadingStopsWhenItIsCancelled(t *testing.T) {
	path := filepath.Join(t.TempDir(), "clicks.csv")
	if err := os.WriteFile(path, []byte("device_id,click,site\na,1,x\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := (dataset.Spec{CSV: path}).Open(ctx, dataset.Options{Devices: 1, ModelSize: 100}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
