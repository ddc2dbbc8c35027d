package strategy_test

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/strategy"
)

// withTable gives every file of a spec the same contents.
func withTable(spec strategy.Spec, table string) strategy.Spec {
	spec, _ = spec.WithFiles(func(f *strategy.File) error { f.Data = []byte(table); return nil })
	return spec
}

func loadWith(t *testing.T, text, table string) *strategy.Strategy {
	t.Helper()
	return compile(t, withTable(decode(t, text), table))
}

func TestRatesAreReplayedAsRecordedOrStretched(t *testing.T) {
	for _, table := range []string{
		"time,rate\n0,10\n2,0\n4,30\n",
		"time,rate\n4,30\n0,10\n6,0\n2,0\n",
		"Requests per two seconds\n\nCount;Timestamp\n20;2027-01-01 23:59:58\n0;2027-01-02 00:00:00\n60;2.1.2027 00:00:02\n",
		"t\trps\n23:59:58\t10,0\n00:00:00\t0\n00:00:02\t30\n",
	} {
		s := loadWith(t, `trace: a.csv`, table)
		asRecorded, _ := sends(s.Plan(s.Recorded(), closed, 2*time.Second, strategy.Dice{}))
		stretched, _ := sends(loadWith(t, `curves: [{trace: a.csv, over: 3m}]`, table).Plan(800, closed, time.Minute, strategy.Dice{}))
		if !slices.Equal(asRecorded, []int{20, 0, 60}) || !slices.Equal(stretched, []int{200, 0, 600}) {
			t.Errorf("%q gives %v, and stretched %v", table, asRecorded, stretched)
		}
	}
}

func TestEventsAreReplayedExactly(t *testing.T) {
	s := loadWith(t, `trace: a.csv`, "device,time\n7,1800000010.25\n3,1800000000\n9,1800000000.5\n7,1800000000.5\n1,1800000003\n")
	schedule, want := s.Schedule(0, s.Recorded(), closed), []time.Duration{0, 500, 500, 3000, 10_250}
	for i := range max(schedule.Len(), len(want)) {
		if got := schedule.Due(i).Sub(closed); got != want[i]*time.Millisecond {
			t.Errorf("event %d is due after %v, want %d ms", i, got, want[i])
		}
	}
}

func TestBadTablesNameTheLineAndTheCause(t *testing.T) {
	const trace, availability = `trace: a.csv`, `availability: a.csv`
	for _, c := range [][3]string{
		{trace, "", "trace: a.csv: the file is empty"},
		{trace, "0,10\n1,20\n", "the file has no header"},
		{trace, "time,rate\n", "no rows under the header"},
		{trace, "time,rate\n0,10\n\n1,many\n", `a.csv:4: rate: "many" is not a number`},
		{trace, "time,rate\n0,10\n1,-1\n", "a.csv:3: rate: -1 is not between"},
		{trace, "time,rate\n0,10\n1,5\n1,6\n", "lines 3 and 4 have the same time"},
		{trace, "time,rate\n0,0\n1,0\n", "every rate is zero"},
		{trace, "time,load\n0,10\n1,20\n2,5\n", "the numbers in 'load' could be"},
		{trace, "time\n5\n5\n", "two different times"},
		{`trace: {file: a.csv, kind: sum}`, "time\n1\n2\n", "trace.kind: expected rate or count"},
		{availability, "device,from,until\na,01/02/2027 10:00Z,01/02/2027 11:00Z\n", "could have the day or the month first"},
		{availability, "device,from,until\na,0,1.500\n", `"1.500" may have a thousands separator`},
		{availability, "a,0,5\n", "the file has no header"},
		{availability, "device,from,until\na,5,5\n", "a.csv:2: until: a window must end after it begins"},
		{availability, "device,from,until\n,5,6\n", "a.csv:2: device: the cell is empty"},
		{availability, "device,from,until\na,08:00,09:00\n", "give the strategy a time_zone"},
		{availability, "device,from,until\na,2027-01-01 08:00,2027-01-01 09:00\n", "a.csv:2: from: 2027-01-01T08:00:00 could be anywhere"},
		{`availability: {file: a.csv, repeat: 5s}`, "device,from,until\na,1,6\n", "does not lie within"},
		{`{trace: a.csv, rate: 5}`, "", "trace: a strategy has one kind"},
		{`curves: [{trace: a.csv, f: t}]`, "", "curves[0]: a curve has one shape"},
		{`stages: [{to: 5}]`, "", "stages[0].over: "},
		{`stages: [{over: 1s, rate: -5}]`, "", "stages[0]: a rate is"},
		{`rate: 0`, "", "rate: a rate is a positive number"},
		{`rate: "-1 - t"`, "", "rate: a rate is a positive number"},
		{`{rate: 5, start: 10s}`, "", "start: give the one timestamp"},
		{`{batches: 1, spacing: poisson}`, "", "spacing: only curves and rates"},
		{`{rate: 5, spacing: random}`, "", "spacing: expected even or poisson"},
		{`delay: 2`, "", "delay: 2 needs a unit"},
		{`delay: {}`, "", "delay: give a time"},
		{`delay: {fixed: 1s, exponential: {mean: 1s}}`, "", "delay.exponential: a delay has one distribution"},
		{`delay: {lognormal: {median: 2s}}`, "", "delay.lognormal: needs a positive median and sigma"},
		{`delay: {bandwidth: 5MB}`, "", "delay.bandwidth: "},
		{`delay: {fixed: 1s, per: phone}`, "", "delay.per: expected message or device"},
		{`dropout: 30%`, "", "dropout: a chance is between 0 and 1"},
		{`dropout: "30 + t"`, "", "dropout: a chance is between 0 and 1"},
	} {
		if _, err := strategy.Compile(withTable(decode(t, c[0]), c[1]), 0); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s with %q: got %v, want %q", c[0], c[1], err, c[2])
		}
	}
}

func TestOneFileIsReadByEachCurvesOwnOptions(t *testing.T) {
	s := loadWith(t, `curves: [{trace: {file: a.csv, kind: count}}, {trace: {file: a.csv, kind: rate}}]`, "time,n\n0,1\n10,2\n")
	if s.Recorded() != 3+30 || len(s.Readings()) != 2 {
		t.Errorf("it has %d messages, and the readings %q", s.Recorded(), s.Readings())
	}
}

func TestAStoredTraceThatIsNowInDoubtKeepsItsEarlierReading(t *testing.T) {
	for table, want := range map[string]int{
		"timestamp,value\n0,100\n5,200\n20,300\n": 3,
		"seconds;count\n0;1.500\n60;800\n":        802,
		"time,count,rate\n0,5,1\n10,5,2\n":        30,
		"time,rate\n40000.5,1\n40010.5,2\n":       30,
		"time,rate\n2027050309,1\n2027050319,2\n": 30,
	} {
		spec := withTable(decode(t, `trace: a.csv`), table)
		if _, err := strategy.Compile(spec, 0); err == nil {
			t.Errorf("%q is taken from a file", table)
		}
		spec.KeepTraceReadings()
		if got := compile(t, spec).Recorded(); got != want {
			t.Errorf("%q has %d messages once stored, want %d", table, got, want)
		}
	}
}

func TestARateMayHaveAUnit(t *testing.T) {
	for rate, want := range map[string]string{"0.5/s": "0.5", "30/1m": "0.5", "90 req/min": "1.5", "2k rps": "2000", "10/4": "10/4"} {
		if got := compile(t, strategy.Spec{Rate: strategy.Bound(rate)}).Describe(); got != "at "+want+" a second" {
			t.Errorf("%s is described as %q", rate, got)
		}
	}
}

func TestBareIDsStandForATasksDevices(t *testing.T) {
	const table = "device,from,until\np1,0,1\nAnn Lee,0,1\nads/B+C,0,1\nads/D E,0,1\n"
	bare, exact := loadWith(t, `availability: {file: a.csv, bare_ids: true}`, table), loadWith(t, `availability: a.csv`, table)
	for device, want := range map[string]bool{"ads/p1": true, "ads/Ann+Lee": true, "ads/B+C": true, "ads/D+E": true, "ads/p2": false} {
		listed, listedExactly := bare.Lists([]byte(device), nil), exact.Lists([]byte(device), nil)
		if listed != want || listedExactly != (device == "ads/B+C") {
			t.Errorf("%s is listed: %v, and without bare ids: %v", device, listed, listedExactly)
		}
	}
}

func TestBehaviourSurvivesStorage(t *testing.T) {
	spec := decode(t, `{rate: "5 + t", start: "2027-01-01T00:00:00Z", spacing: poisson, dropout: {chance: "t/9", per: device},
		delay: 2s, availability: {file: a.csv, sha256: abc, offline: drop, repeat: 1h}, stages: [{over: 1s, rate: 0}],
		trace: {file: b.csv, time: [date, 2], value: n, kind: rate, unit: ms, where: a=b, dates: dmy, decimal: comma}}`)
	stored, err := json.Marshal(spec)
	var byJSON, byAPI strategy.Spec
	_, strictErr := strict.Decode("", stored, &byAPI)
	if jsonErr := json.Unmarshal(stored, &byJSON); !reflect.DeepEqual(spec, byJSON) || !reflect.DeepEqual(spec, byAPI) {
		t.Errorf("%s comes back as %+v and %+v (errors: %v, %v, %v)", stored, byJSON, byAPI, err, jsonErr, strictErr)
	}
}

func TestAnUnknownUnitOfRateIsNotTakenForAConstant(t *testing.T) {
	if _, err := strategy.Compile(strategy.Spec{Rate: "5/sek"}, 100); err == nil || strings.Contains(err.Error(), "did you mean") {
		t.Errorf("got %v", err)
	}
}
