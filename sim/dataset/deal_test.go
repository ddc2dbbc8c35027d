package dataset_test

import (
	"fmt"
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

func saveTable(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "table.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// tenLabels returns a table in which a row's label is the last digit of its number.
func tenLabels(t *testing.T, rows int) string {
	return saveTable(t, "label\n"+strings.Repeat("0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n", rows/10))
}

// dealt returns the row numbers of each device, and those that are held out.
func dealt(t *testing.T, s dataset.Spec, devices int, seed int64) (hands [][]uint32, test []uint32) {
	t.Helper()
	set, err := s.Open(t.Context(), dataset.Options{Devices: devices, Seed: seed})
	if err != nil {
		t.Fatal(err)
	}
	for device := range devices {
		var rows operator.Rows
		set.Rows(device, &rows)
		hands = append(hands, rows.Numbers)
	}
	return hands, set.Test.Numbers
}

func TestALabelThatMayBeMissingIsPointedOut(t *testing.T) {
	for text, want := range map[string]string{
		"label\na\n\"\"\nb\n": "table.csv:3", "label\n\na\nb\n": "table.csv:2", "title\n\nlabel\r\na\r\n\"b\"\r\nc\r\n\r\n": "",
	} {
		set, err := dataset.Spec{Labels: saveTable(t, text)}.Open(t.Context(), dataset.Options{Devices: 1})
		if err != nil || !strings.Contains(set.Note, want) || want == "" && set.Note != "" {
			t.Errorf("%q: got %+v, %v", text, set, err)
		}
	}
}

func TestEveryRowIsDealtOnceAndEveryDeviceGetsOne(t *testing.T) {
	labels := tenLabels(t, 1000)
	for i, s := range []dataset.Spec{{}, {Shards: new(1)}, {Dirichlet: new(1e-6)}, {Dirichlet: new(0.3)}, {Dirichlet: new(1e6)}} {
		s.Labels, s.Test = labels, new(0.2)
		for _, devices := range []int{1, 37, 800} {
			hands, test := dealt(t, s, devices, 1)
			all := slices.Sorted(slices.Values(append(slices.Concat(hands...), test...)))
			hasEmpty := slices.ContainsFunc(hands, func(hand []uint32) bool { return len(hand) == 0 })
			if len(all) != 1000 || len(slices.Compact(all)) != 1000 || len(test) != 200 || hasEmpty {
				t.Errorf("deal %d to %d devices: %v, and %d held out", i, devices, hands, len(test))
			}
		}
		first, _ := dealt(t, s, 37, 1)
		again, _ := dealt(t, s, 37, 1)
		other, _ := dealt(t, s, 37, 2)
		if !reflect.DeepEqual(first, again) || reflect.DeepEqual(first, other) {
			t.Errorf("deal %d does not follow the seed", i)
		}
	}
}

func TestShardsGiveEachDeviceFewLabels(t *testing.T) {
	hands, _ := dealt(t, dataset.Spec{Labels: tenLabels(t, 1000), Shards: new(2)}, 50, 1)
	for device, hand := range hands {
		labels := map[uint32]bool{}
		for _, row := range hand {
			labels[row%10] = true
		}
		if len(hand) != 20 || len(labels) > 2 {
			t.Errorf("device %d has the rows %v", device, hand)
		}
	}
}

// Shares that are drawn from a Dirichlet distribution over n devices have squares that sum to (α+1)/(nα+1) on average.
func TestDirichletSharesHaveTheirVariance(t *testing.T) {
	const devices, seeds, perLabel = 20, 30, 1000
	labels := tenLabels(t, 10*perLabel)
	for _, alpha := range []float64{0.05, 0.5, 10} {
		got := 0.0
		for seed := range int64(seeds) {
			hands, _ := dealt(t, dataset.Spec{Labels: labels, Dirichlet: &alpha}, devices, seed)
			for _, hand := range hands {
				var shares [10]float64
				for _, row := range hand {
					shares[row%10] += 1.0 / perLabel
				}
				for _, share := range shares {
					got += share * share / (10 * seeds)
				}
			}
		}
		if want := (alpha + 1) / (devices*alpha + 1); math.Abs(got/want-1) > 0.08 {
			t.Errorf("α = %v: the squares sum to %.4f, not %.4f", alpha, got, want)
		}
	}
}

func TestClicksWithoutDevicesAreDealt(t *testing.T) {
	clicks := saveTable(t, "click,site\n"+strings.Repeat("0,a\n1,b\n", 50))
	options := dataset.Options{Devices: 8, ModelSize: 64}
	even, err := dataset.Spec{CSV: clicks}.Open(t.Context(), options)
	if err != nil || even.Test.Len() != 20 || !strings.Contains(even.Note, "dealt evenly") {
		t.Fatalf("%+v: %v", even, err)
	}
	sorted, err := dataset.Spec{CSV: clicks, Shards: new(1), Test: new(0.0)}.Open(t.Context(), dataset.Options{Devices: 10, ModelSize: 64})
	if err != nil || sorted.Test.Len() != 0 || sorted.Note != "" {
		t.Fatalf("%+v: %v", sorted, err)
	}
	var rows operator.Rows
	for device := range 8 {
		if even.Rows(device, &rows); rows.Len() != 10 || len(rows.Features) != 20 {
			t.Errorf("dealt evenly, device %d has %+v", device, rows)
		}
		if sorted.Rows(device, &rows); rows.Len() != 10 || len(slices.Compact(rows.Labels)) != 1 {
			t.Errorf("dealt one shard, device %d has %+v", device, rows)
		}
	}
}

func TestBadDealsAreRefused(t *testing.T) {
	labels := tenLabels(t, 10)
	for want, s := range map[string]dataset.Spec{
		"not both":                        {Labels: labels, Dirichlet: new(1.0), Shards: new(2)},
		"dirichlet: must be from":         {Labels: labels, Dirichlet: new(0.0)},
		"shards: is how many":             {Labels: labels, Shards: new(0)},
		"test: must be a share":           {Labels: labels, Test: new(1.5)},
		"held out with `test`":            {Labels: labels, TestDevices: new(2)},
		"cannot deal them too":            {CSV: labels, Device: "user", Shards: new(2)},
		"they need csv or labels":         {Synthetic: &dataset.Synthetic{}, Shards: new(2)},
		"has 10 rows, and the task needs": {Labels: labels, Shards: new(3)},
		":3: label: the cell is empty":    {Labels: saveTable(t, "file,label\na,cat\nb,\n")},
	} {
		if _, err := s.Open(t.Context(), dataset.Options{Devices: 4}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
