package main

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/simdc/deviceflow/strategy"
)

// traceFlags name a trace, and say what its file leaves open.
type traceFlags struct {
	path    string
	options strategy.TraceOptions
}

func (f *traceFlags) add(set *pflag.FlagSet) {
	o := &f.options
	set.StringVar(&f.path, "trace", "",
		"or along this `file`: a table of times, an access log, a journal, or an export of k6, Locust, JMeter, Grafana or CloudWatch")
	set.StringArrayVar(&o.Time, "trace-time", nil, "the trace's `column` of times, by name or number; or DATE,CLOCK for two")
	set.StringArrayVar(&o.Value, "trace-value", nil, "its `column` of rates or counts; repeat it to add up several")
	set.StringVar(&o.Kind, "trace-kind", "", "`what` its rows are: rate, count, total (a running one) or events")
	set.StringVar(&o.Unit, "trace-unit", "", "the `unit` of times that are bare numbers: ns, us, ms, s, m, h or d")
	set.StringArrayVar(&o.Where, "trace-where", nil,
		"keep only the rows that meet a `condition`, such as method=POST, path=/api/* or status!=404; may be repeated")
	set.StringVar(&o.Dates, "trace-dates", "", "the `order` in a date such as 03/05/2027: dmy, mdy or ymd")
	set.StringVar(&o.Decimal, "trace-decimal", "", "the decimal `mark`, point or comma, if numbers have thousands separators")
}

// spec returns the trace, or nil if there is none.
func (f *traceFlags) spec() *strategy.Trace {
	if f.path == "" {
		return nil
	}
	trace := &strategy.Trace{File: strategy.File{Path: f.path}, TraceOptions: f.options}
	// People also write the date and the time of day as one list. A column whose own name has a comma can go by its number.
	if len(trace.Time) == 1 {
		trace.Time = strings.Split(trace.Time[0], ",")
	}
	return trace
}

// check refuses options that have no trace.
func (f *traceFlags) check() error {
	if f.path == "" && !reflect.ValueOf(f.options).IsZero() {
		return usagef("the flags that begin with --trace- say how to read a trace, so they need --trace FILE")
	}
	return nil
}

// printReadings says how each of a strategy's traces was read. With --json, standard output has only the result.
func printReadings(cmd *cobra.Command, s *strategy.Strategy) {
	out := cmd.OutOrStdout()
	if wantsJSON(cmd) {
		out = cmd.ErrOrStderr()
	}
	for _, line := range s.Readings() {
		fmt.Fprintln(out, line)
	}
}
