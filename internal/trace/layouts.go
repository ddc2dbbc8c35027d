package trace

import (
	"slices"

	"github.com/simdc/deviceflow/internal/units"
)

// A layout is what is known of one program's files. It stands in for the options that the user leaves out.
// Its columns are normalized names, and an empty field is found as in any other file.
type layout struct {
	name string
	// columns are those by which the layout is known.
	columns []string

	time, value string
	kind        kind
	where       []string
	// periodic says that the rows are periods of one length, and that a period without traffic has no row.
	periodic bool
	// repeats says that a time may come twice, and that its later row then holds.
	repeats bool
	// finalRate is a column of rates beside a value that is a running total. It gives the last row a step, as other traces' have.
	finalRate string
	// metrics has what CloudWatch says of each column, where it says anything.
	metrics map[int]metric
}

const (
	cloudWatch = "CloudWatch's export"
	jmeter     = "JMeter's results"
	locust     = "Locust's history"
	journal    = "a journal"
)

// journalColumns are those of a journal, but for the last ones, which may be empty.
var journalColumns = []string{"format", "flow", "number", "round", "received", "due", "sent", "done", "attempts", "fate", "status"}

var layouts = []layout{
	{
		name: "k6's results", columns: []string{"metric_name", "timestamp", "metric_value"},
		time: "timestamp", kind: events, where: []string{"metric_name=http_reqs"},
	},
	{
		name: "k6's results", columns: []string{"metric", "type", "data.time", "data.value"},
		time: "data.time", kind: events, where: []string{"metric=http_reqs", "type=Point"},
	},
	{
		// Locust's rate is a mean over earlier seconds, which falls far short in a brief test. Its total is exact.
		name: locust, columns: []string{"timestamp", "name", "requests/s", "total_request_count"},
		time: "timestamp", value: "total_request_count", kind: totals, finalRate: "requests/s", repeats: true,
		where: []string{"name=Aggregated"},
	},
	{
		name: locust, columns: []string{"timestamp", "name", "requests/s", "user_count"},
		time: "timestamp", value: "requests/s", kind: rates, repeats: true, where: []string{"name=Aggregated"},
	},
	{
		// Before version 1, the total had another name.
		name: locust, columns: []string{"timestamp", "name", "requests/s", "#_requests"},
		time: "timestamp", value: "#_requests", kind: totals, finalRate: "requests/s", repeats: true,
		where: []string{"name=Aggregated"},
	},
	{name: jmeter, columns: []string{"timestamp", "elapsed", "label"}, time: "timestamp", kind: events},
	{name: journal, columns: journalColumns, time: "received", kind: events},
	{name: cloudWatch, columns: []string{"distributionid", "timebucket", "requests"}, time: "timebucket", periodic: true},
}

// findLayout returns the layout of a table whose rows have not been read, or an empty one. It may read some.
func findLayout(f File, t *table) layout {
	if t.known != nil {
		return *t.known
	}
	i := slices.IndexFunc(layouts, func(l layout) bool { return t.has(l.columns...) })
	switch {
	case i >= 0 && layouts[i].name == journal && isLoadTest(t):
		return layout{name: "the results of a load test", time: "due", kind: events}
	case i >= 0:
		return layouts[i]
	case t.has("label") && t.next() && units.IsTimestamp(t.Text(slices.Index(t.names, "label"))):
		// The console's export has rows of facts about each metric, the last of which is its label.
		return layout{name: cloudWatch, time: "label", periodic: true, metrics: consoleMetrics(f)}
	case !t.hasHeader() && t.next() && isJMeterRow(t):
		return layout{name: jmeter, time: "1", kind: events}
	}
	return layout{}
}

// isLoadTest reports whether a journal is a load test's. There, all messages of a round are received at its start.
func isLoadTest(t *table) bool {
	round, received := slices.Index(t.names, "round"), slices.Index(t.names, "received")
	starts := map[string]string{}
	rows := 0
	for ; rows < sampleRows && t.next(); rows++ {
		if start, seen := starts[t.Text(round)]; seen && start != t.Text(received) {
			return false
		}
		starts[t.Text(round)] = t.Text(received)
	}
	return len(starts) < rows
}
