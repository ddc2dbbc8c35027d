package tensor

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
)

var allTypes = []Type{F64, F32, F16, BF16, I64, I32, I16, I8}

// raw returns a file with a header's text, and so many bytes of zeros.
func raw(header string, values int) []byte {
	return append(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), make([]byte, values)...)
}

// filled returns a file in which value i of each tensor is value(i).
func filled(layout Layout, value func(i int) float64) []byte {
	file := expect.Must(layout.Header(nil))
	for _, t := range layout {
		data := make([]byte, t.bytes())
		for i := range t.Len() {
			t.Type.put(data, i, value(i))
		}
		file = append(file, data...)
	}
	return file
}

func TestMalformedFilesAreRefusedWithTheCause(t *testing.T) {
	const a = `"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}`
	for want, file := range map[string][]byte{
		"not in the safetensors format":       []byte(`{"indices": [1], "deltas": [0.5]}`),
		`it begins with ""`:                   nil,
		"ends within its header":              raw("{"+a+"}", 0)[:20],
		"describes 8 bytes of values, and 7":  raw("{"+a+"}", 7),
		"describes 8 bytes of values, and 9":  raw("{"+a+"}", 9),
		"duplicate":                           raw("{"+a+","+a+"}", 8),
		"its header is malformed":             raw(`{"__metadata__":{"round":1}}`, 0),
		`"b" do not fit its shape, or leave`:  raw("{"+a+`,"b":{"dtype":"F32","shape":[2],"data_offsets":[4,12]}}`, 12),
		`"a" do not fit its shape`:            raw(`{"a":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}}`, 8),
		`type "BOOL", which is none of`:       raw(`{"a":{"dtype":"BOOL","shape":[2],"data_offsets":[0,2]}}`, 2),
		`"negative" has an impossible shape`:  raw(`{"negative":{"dtype":"I8","shape":[-1,-1],"data_offsets":[0,1]}}`, 1),
		`"overflows" has an impossible shape`: raw(`{"overflows":{"dtype":"I8","shape":[4294967296,4294967296],"data_offsets":[0,0]}}`, 0),
	} {
		if _, err := Parse(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEveryValueThatIsNotFiniteIsFound(t *testing.T) {
	const n = 37 // This is more than whole words, and not a multiple of them.
	for kind, bad := range map[Type][]uint64{
		F64: {math.Float64bits(math.NaN()), math.Float64bits(math.Inf(-1))}, F32: {0x7fc00000, 0xff800000},
		F16: {0x7e00, 0xfc00}, BF16: {0x7fc0, 0xff80},
	} {
		layout := NewLayout(Info{Name: "w", Type: kind, Shape: []int64{n}})
		largest := filled(layout, func(i int) float64 { return math.Inf(i%2 - 1) })
		if err := expect.Must(Parse(largest)).Check(layout); err != nil {
			t.Errorf("the largest values of %s: %v", kind, err)
		}
		for i := range 2 * n {
			file := slices.Clone(largest)
			copy(file[len(file)-(i/2+1)*kind.size():], binary.LittleEndian.AppendUint64(nil, bad[i%2])[:kind.size()])
			if err := expect.Must(Parse(file)).Check(layout); err == nil || !strings.Contains(err.Error(), `"w" is not finite`) {
				t.Fatalf("%s, case %d: %v", kind, i, err)
			}
		}
	}
}

func TestTensorsOfEveryTypeAreAddedByNameAndMoved(t *testing.T) {
	tensors := []Info{{Name: "scalar", Type: F32}, {Name: "empty", Type: F32, Shape: []int64{0, 3}}}
	for _, kind := range allTypes {
		tensors = append(tensors, Info{Name: string(kind), Type: kind, Shape: []int64{3, chunkBytes/3/int64(kind.size()) + 1}})
	}
	model := NewLayout(slices.Clone(tensors)...)
	slices.Reverse(tensors)
	value := func(i int) float64 { return float64(i%23 - 11) }
	sums := make([]float64, model.Len())
	if err := expect.Must(Parse(filled(NewLayout(tensors...), value))).AddTo(sums, model, 2); err != nil {
		t.Fatal(err)
	}
	moved := bytes.NewBuffer(expect.Must(model.Header(nil)))
	err := expect.Must(Parse(filled(model, value))).WriteMoved(moved, func(_ Type, first, n int) []float64 { return sums[first:][:n] })
	if want := filled(model, func(i int) float64 { return 3 * value(i) }); err != nil || !bytes.Equal(moved.Bytes(), want) {
		t.Errorf("the values are not three times what they were: %v", err)
	}
}

func TestValuesRoundToTheNearest(t *testing.T) {
	for _, c := range []struct {
		kind        Type
		value, want float64
	}{
		{BF16, 1 + 1.0/256, 1}, {BF16, 1 + 3.0/256, 1 + 4.0/256}, {BF16, -3.14159, -3.140625},
		{F16, 0.1, 0.0999755859375}, {F16, 1e9, 65504}, {I8, -1e9, -127}, {I64, 2.5, 3}, {I32, -0.4, 0},
	} {
		data := make([]byte, 8)
		if c.kind.put(data, 0, c.value); c.kind.at(data, 0) != c.want {
			t.Errorf("%v as %s is %v, want %v", c.value, c.kind, c.kind.at(data, 0), c.want)
		}
	}
}

func TestAFileLastsWhileItIsReachable(t *testing.T) {
	folder := expect.Must(NewFolder(t.TempDir()))
	kept := expect.Must(folder.CreateVector("v", []float32{1, 2}))
	dropped := expect.Must(folder.CreateVector("v", []float32{3})).Path
	expect.Until(t, "the unreachable file is deleted", func() bool {
		runtime.GC()
		_, err := os.Stat(dropped)
		return err != nil
	})
	got := make([]float32, 2)
	if err := kept.ReadVector("v", got); err != nil || !slices.Equal(got, []float32{1, 2}) {
		t.Errorf("got %v: %v", got, err)
	}
}

func TestAReleasedFileIsWrittenOver(t *testing.T) {
	folder := expect.Must(NewFolder(t.TempDir()))
	for _, n := range []int{2 * MinSpare, MinSpare, 3 * MinSpare} {
		values, got := slices.Repeat([]float32{float32(n)}, n), make([]float32, n)
		file := expect.Must(folder.CreateVector("v", values))
		if err := file.ReadVector("v", got); err != nil || !slices.Equal(got, values) {
			t.Fatalf("%d values did not come back: %v", n, err)
		}
		if files := expect.Must(os.ReadDir(folder.Dir())); len(files) != 1 {
			t.Fatalf("the folder has %v", files)
		}
		file.Release()
	}
}

func FuzzParse(f *testing.F) {
	f.Add(filled(NewLayout(Info{Name: "a", Type: F16, Shape: []int64{2, 1}}, Info{Name: "b", Type: I8}), func(int) float64 { return 1 }))
	f.Fuzz(func(t *testing.T, file []byte) {
		r, err := Parse(file)
		if err != nil || r.Check(r.Layout) != nil {
			return
		}
		again := append(expect.Must(r.Layout.Header(r.Metadata)), expect.Must(io.ReadAll(r.Values()))...)
		if err := expect.Must(Parse(again)).AddTo(make([]float64, r.Layout.Len()), r.Layout, 1); err != nil {
			t.Fatal(err)
		}
	})
}
