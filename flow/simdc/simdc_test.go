package simdc_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/flow/simdc"
)

func convert(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "strategy.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := simdc.Load(path)
	if err != nil {
		return err.Error()
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(f) != nil {
		t.Fatal("the flow cannot be written")
	}
	return strings.ReplaceAll(out.String(), `"`, "")
}

func timing(keys string) string {
	return `{"flow_dispatch":{"use_strategy":true,"total_dispatch_amount":9,"specific_timing":{"use":true,` + keys + `}}}`
}

func interval(keys, functions string) string {
	return `{"flow_dispatch":{"use_strategy":true,"total_dispatch_amount":9,"specific_interval":{"use":true,` + keys +
		`,"dispatch_rules":{"domains":[[0,3],[0,1.5]],"functions":[` + functions + `]}}}}`
}

func TestStrategiesKeepTheirSchedules(t *testing.T) {
	const (
		batches = `{"real_time_dispatch":{"use_strategy":true,"dispatch_batch_sizes":[5,9],` +
			`"drop_simulation":{"drop_probability":0.2},"other":1}}`
		relative = `"intervals":[[0,30],[45,60]]`
		monday   = `[["2027-01-04 10:00:00","2027-01-04 10:01:00"],["2027-01-04 11:00:00","2027-01-04 11:00:05"]]`
	)
	tuesday := strings.ReplaceAll(monday, "-04", "-05")
	longerTuesday := strings.Replace(tuesday, "00:05", "00:06", 1)
	for _, c := range []struct{ text, want string }{
		{batches, "reply:ack,strategy:{batches:[5,9],dropout:0.2}"},
		{strconv.Quote(batches), "batches:[5,9]"},
		{strings.Replace(batches, "[5,9]", "[5000.0,9e1]", 1), "batches:[5000,90]"},
		{strings.Replace(batches, "[5,9]", "[5.5]", 1), ": cannot be a JSON number 5.5"},
		{strings.Replace(batches, "[5,9]", "[5 9]", 1), "strategy.json:1: not valid JSON"},
		{timing(`"timings":[1,2],"amounts":[4.0,5.0],"drop_simulation":{"drop_amounts":[0.0,1.0]}`), "{at:3s,send:5,discard:1}"},
		{"\ufeff" + batches, "batches:[5,9]"},
		{
			timing(`"timings":[1,0.5,20],"amounts":[4,3,2],"drop_simulation":{"drop_amounts":[0,1,0]}`),
			"round:{messages:9},strategy:{points:[{at:1s,send:4},{at:1.5s,send:3,discard:1},{at:21.5s,send:2}]}",
		},
		{
			timing(`"time_type":"absolute","timings":[["2027-01-04 11:00:00","2027-01-04 10:00:00"]],"amounts":[4,5]`),
			"[{at:2027-01-04 10:00:00,send:5},{at:2027-01-04 11:00:00,send:4}],time_zone:Asia/Shanghai",
		},
		{
			interval(relative+`,"drop_simulation":{"drop_probability":[0.5,0]}`, `"2**t","math.fabs(np.sin(t))"`),
			"[{f:2**t,domain:[0,3],start:0s,over:30s,dropout:0.5},{f:abs(sin(t)),domain:[0,1.5],start:45s,over:15s}]",
		},
		{interval(relative, `"0","1 if t < 1 else t"`), "curves:[{f:t < 1 ? 1 : (t),domain:[0,1.5],start:45s"},
		{
			interval(`"time_type":"absolute","time_zone":"UTC","intervals":[`+monday+`,`+tuesday+`]`, `"1","1"`),
			"start:[2027-01-04 11:00:00,2027-01-05 11:00:00],over:5s}],time_zone:UTC",
		},

		{`{}`, "exactly one of real_time_dispatch and flow_dispatch"},
		{"{\n\n,}", "strategy.json:3: "},
		{timing(`"amounts":"9"`), "flow_dispatch.specific_timing.amounts: cannot be a JSON string"},
		{timing(`"timings":[1],"amounts":[8]`), "specific_timing.amounts: must add up"},
		{timing(`"timings":[1,2],"amounts":[9]`), "specific_timing.timings: expected 1 waits"},
		{interval(relative, `"1","t // 2"`), "functions[1]: write floor"},
		{interval(relative, `"1","__import__('os')"`), "functions[1]: unknown function"},
		{interval(`"intervals":[[0,9],[5,10]]`, `"1","1"`), "without overlap"},
		{interval(`"time_type":"absolute","intervals":[`+monday+`,`+longerTuesday+`]`, `"1","1"`), "intervals[1][1]: lasts 6s"},
	} {
		if got := convert(t, c.text); !strings.Contains(got, c.want) {
			t.Errorf("%s\ngives %s\nwant  %s", c.text, got, c.want)
		}
	}
}
