package trace

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/simdc/deviceflow/internal/sheet"
)

// maxDocument limits an answer of the AWS command line, in bytes.
const maxDocument = 64 << 20

// A metric is what CloudWatch says of one column of its export.
type metric struct {
	name, statistic string
	// period is zero if it is not known.
	period time.Duration
}

// fullLabel fits the end of a label such as "us-east-1:AWS/Lambda FunctionName:resize Invocations Sum 60".
var fullLabel = regexp.MustCompile(`(\S+) (Sum|SampleCount|Average|Minimum|Maximum|p[\d.]+) (\d{1,7})$`)

// consoleMetrics returns the metrics of the console's export, by column. The labels in its header are the user's own, and
// are in the console's language. The row of full labels above it is not, though the result of a formula has no metric there.
func consoleMetrics(f File) map[int]metric {
	r, err := sheet.Read(f.Name, bytes.NewReader(f.Data), sheet.Column{"full_label"})
	if err != nil {
		return nil // The user has removed the rows above the header.
	}
	metrics := map[int]metric{}
	for column, title := range r.Titles {
		if m := fullLabel.FindStringSubmatch(title); m != nil {
			seconds, _ := strconv.Atoi(m[3]) // The pattern admits only small numbers.
			metrics[column] = metric{name: m[1], statistic: m[2], period: time.Duration(seconds) * time.Second}
		}
	}
	return metrics
}

// checkStatistics refuses the values of a statistic that is no number of messages. The average of a count is mostly 1.
func (p *plan) checkStatistics() error {
	for _, i := range p.valueColumns {
		if m, known := p.layout.metrics[i]; known && m.statistic != "Sum" && m.statistic != "SampleCount" {
			return p.file.fault(fmt.Errorf("%s has the statistic %s, and the number of messages is the Sum; export that, "+
				"or say what the numbers are with %s", p.table.list([]int{i}), m.statistic, option("kind", "rate|count")))
		}
	}
	return nil
}

// openCloudWatchJSON opens the answer of get-metric-statistics or of get-metric-data.
func openCloudWatchJSON(f File, text io.Reader) (*table, error) {
	data, err := io.ReadAll(io.LimitReader(text, maxDocument))
	if err != nil {
		return nil, f.fault(err)
	}
	if !gjson.ValidBytes(data) {
		return nil, f.fault(errOtherJSON)
	}
	document := gjson.ParseBytes(data)
	if document.Get("NextToken").Str != "" {
		return nil, f.fault(errors.New("this is only one page of the data, since it has a NextToken; export all of it"))
	}
	r := &listedRows{}
	titles := []string{"Timestamp", "Series", "Value"}
	for _, result := range document.Get("MetricDataResults").Array() {
		label, values := result.Get("Label").String(), result.Get("Values").Array()
		for i, at := range result.Get("Timestamps").Array() {
			if i < len(values) {
				r.cells = append(r.cells, []string{at.String(), label, values[i].String()})
			}
		}
	}
	if points := document.Get("Datapoints").Array(); len(points) > 0 {
		titles = []string{"Timestamp", "Sum", "SampleCount", "Average", "Minimum", "Maximum", "Unit"}
		r.cells = nil
		for _, point := range points {
			var row []string
			for _, title := range titles {
				row = append(row, point.Get(title).String())
			}
			r.cells = append(r.cells, row)
		}
	}
	switch {
	case len(r.cells) > 0:
	case document.Get("Datapoints").Exists() || document.Get("MetricDataResults").Exists():
		return nil, f.fault(errors.New("CloudWatch's answer has no data points; check its dimensions, region and times"))
	default:
		return nil, f.fault(errOtherJSON)
	}
	t := newTable(f.Name, r, titles)
	t.known = &layout{name: cloudWatch, time: "timestamp", periodic: true}
	first, name := document.Get("Datapoints.0"), document.Get("Label").Str
	if first.Get("Sum").Exists() && (first.Get("Unit").Str == "Count" || meaningOf(name).kind == counts) {
		t.known.value, t.known.kind = "sum", counts
	} else if first.Exists() {
		t.known.metrics = map[int]metric{}
		for column, statistic := range titles {
			t.known.metrics[column] = metric{name: name, statistic: statistic}
		}
	}
	return t, nil
}

// listedRows are rows in memory. Each row's number stands in for its line.
type listedRows struct {
	cells [][]string
	line  int
}

func (r *listedRows) Next() bool {
	r.line++
	return r.line <= len(r.cells)
}

func (r *listedRows) Text(column int) string { return r.cells[r.line-1][column] }
func (r *listedRows) Line() int              { return r.line }
func (r *listedRows) Err() error             { return nil }
