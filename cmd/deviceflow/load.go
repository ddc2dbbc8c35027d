package main

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/load"
)

type loadFlags struct {
	test     load.Test
	strategy *strategyFlags
	file     string
	flowID   string
	maxFile  *flow.Size
	body     string
	data     string
	report   string
}

func loadCommand() *cobra.Command {
	f := &loadFlags{strategy: newStrategyFlags()}
	cmd := &cobra.Command{
		Use:   "load URL (--rate R|max --over D | --messages N with a strategy's flags or -c FILE)",
		Short: "Load-test a service along a curve, a trace or a rate",
		Long: `Send requests to an http, https, grpc or grpcs URL as a strategy says. A slow service never slows the
plan, and latency counts from the planned time. The path, the query, the headers and the body are Go
templates, with {{.Seq}}, {{.Device}}, {{.Round}}, and seeded values such as {{.Int 1 6}} and {{.UUID}}.

It exits 1 if the plan is missed, if no request succeeds, or if an --expect is false.`,
		Example: `  deviceflow load http://127.0.0.1:9000/ --rate 500 --over 30s --expect "p99_ms < 200 && error_rate < 0.01"
  deviceflow load http://127.0.0.1:9000/v1/update --messages 100000 --curve "sin(t) + 1" --domain 0,6*pi --over 60s \
      --body update.json -H "X-Device-Id: {{.Device}}" --report report.html
  deviceflow load http://127.0.0.1:9000/ --rate max --over 10s --connections 256`,
		Args: cobra.ExactArgs(1),
		RunE: f.run,
	}
	t := &f.test
	r := &f.test.Request
	set := cmd.Flags()
	set.SortFlags = false
	set.IntVar(&t.Messages, "messages", 0,
		"send `N` messages in a round (default: the flow's round.messages, or what a trace or stages hold)")
	set.IntVar(&t.Rounds, "rounds", 1, "send `N` rounds, one after another")
	set.IntVar(&t.Devices, "devices", 0, "`N` devices take turns (default: one for each message of a round)")
	set.AddFlagSet(f.strategy.set)
	set.Lookup("rate").Usage += "; max is as fast as the service answers"
	set.Lookup("over").Usage += "; or how long to send at a rate"
	set.StringVarP(&f.file, "config", "c", "", "take the strategy from this flow `file`")
	set.StringVar(&f.flowID, "flow", "", "the `id` of the flow, if the file has several")
	set.StringVarP(&r.Method, "method", "X", "", "the HTTP `method` (default: POST with a body, otherwise GET)")
	set.StringArrayVarP(&r.Headers, "header", "H", nil, "a `header` such as \"X-Device-Id: {{.Device}}\"; may be repeated")
	set.StringVar(&f.body, "body", "", "send this `file` as the body, or standard input for -; for gRPC, one encoded message")
	set.StringVarP(&f.data, "data", "d", "", "or this `text`")
	set.Var(sizeValue{(*flow.Size)(&r.BodySize)}, "body-size", "or this many random bytes, such as 33KB")
	set.BoolVar(&r.Raw, "raw", false, "do not take the body for a template")
	set.IntVar(&t.Connections, "connections", 0, "at most `N` requests under way (default: as needed; 64 for --rate max)")
	set.DurationVar(&t.Timeout, "timeout", load.DefaultTimeout, "how long to wait for each answer")
	set.StringVar(&r.TLS.CA, "ca", "", "trust the CAs in this `file`, in place of the system's")
	set.StringVar(&r.TLS.Cert, "cert", "", "present the client certificate in this `file`")
	set.StringVar(&r.TLS.Key, "key", "", "with the key in this `file`")
	set.BoolVar(&r.TLS.Insecure, "insecure", false, "accept any certificate")
	set.DurationVar(&t.MaxLateness, "max-lateness", load.DefaultMaxLateness,
		"the plan is missed if over 1% of the messages leave later than this")
	set.StringArrayVar(&t.Expect, "expect", nil, "a `condition` on the summary that must hold; may be repeated")
	set.StringVarP(&t.Results, "results", "o", "", "write a line for each message to this .jsonl or .csv `file`")
	set.StringVar(&f.report, "report", "", "write a page with charts to this .html `file`")
	f.maxFile = addMaxFile(set)
	addJSON(cmd)
	return cmd
}

// chooseStrategy fills in the test's strategy, from the flags or from a flow file.
func (f *loadFlags) chooseStrategy() error {
	if err := f.takeLoadOnlyFlags(); err != nil {
		return err
	}
	chosen, err := f.strategy.choose(f.file, f.flowID, *f.maxFile)
	if err != nil {
		return err
	}
	f.test.Flow = chosen.ID
	f.test.Strategy = chosen.strategy
	f.test.MaxRate = chosen.MaxRate
	f.test.Seed = flow.DefaultSeed
	if chosen.Seed != nil {
		f.test.Seed = *chosen.Seed
	}
	if f.test.Messages == 0 {
		f.test.Messages = chosen.roundSize()
	}
	return nil
}

// takeLoadOnlyFlags handles the two uses of the strategy's flags that no flow has: --rate max, and --over without a curve.
// It moves them into the test, so that the flags which remain describe an ordinary flow.
func (f *loadFlags) takeLoadOnlyFlags() error {
	s := f.strategy
	f.test.FlatOut = strings.EqualFold(s.rate, "max")
	if f.test.FlatOut && (s.hasCurve() || s.delay != "" || s.spacing != "" || len(s.batches) > 0) {
		return usagef("--rate max has no plan, so it goes with no other strategy")
	}
	if f.file == "" && s.firstGiven() == "" {
		return usagef("say when to send: --rate R or --rate max with --over D, the curve flags with --messages N, or -c FILE")
	}

	onlyOver := f.file == "" && s.over > 0 && len(s.kinds()) == 0
	if onlyOver {
		s.curve = "1" // The messages are spread evenly.
	}
	if !s.hasCurve() {
		// Here --over is the length of the test.
		f.test.Over = s.over
		s.over = 0
		s.set.Lookup("over").Changed = false
	}
	if f.test.FlatOut {
		s.rate = ""
	}
	return nil
}

// readBody fills in the request's body and content type, from --data or --body.
func (f *loadFlags) readBody(cmd *cobra.Command) error {
	request := &f.test.Request
	if f.body != "" && f.data != "" {
		return usagef("give --body or --data, not both")
	}
	if f.data != "" {
		request.Body = []byte(f.data)
		request.ContentType = "text/plain; charset=utf-8"
		if f.data[0] == '{' || f.data[0] == '[' {
			request.ContentType = "application/json"
		}
		return nil
	}
	if f.body == "" {
		return nil
	}

	source := cmd.InOrStdin()
	if f.body != "-" {
		file, err := os.Open(f.body)
		if err != nil {
			return usagef("--body: %w", err)
		}
		defer file.Close()
		source = file
		request.ContentType = mime.TypeByExtension(filepath.Ext(f.body))
	}
	// The extra byte lets the test tell that a body is too large.
	body, err := io.ReadAll(io.LimitReader(source, load.MaxBody+1))
	if err != nil {
		return usagef("--body: %w", err)
	}
	request.Body = body
	return nil
}

func (f *loadFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.chooseStrategy(); err != nil {
		return err
	}
	if err := f.readBody(cmd); err != nil {
		return err
	}
	if err := checkWritable(f.report); err != nil {
		return err
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.SetDefaultGOMAXPROCS() // This undoes what main did for the disk's sake. A load test syncs nothing.
	}

	printReadings(cmd, f.test.Strategy)
	bar := newProgress(cmd)
	f.test.Request.URL = args[0]
	f.test.Progress = func(p load.Progress) {
		text := fmt.Sprintf("%s ok, %s errors, p99 %v",
			humanize.Comma(int64(p.OK)), humanize.Comma(int64(p.Errors)), p.P99.Round(10*time.Microsecond))
		bar.show(text, p.Done, p.Total)
	}
	summary, err := f.test.Run(cmd.Context())
	bar.clear()
	if err != nil {
		return inLoadTerms(err)
	}
	if err := showSummary(cmd, summary, f.report); err != nil {
		return err
	}

	switch {
	case len(summary.Failures) == 0:
		return nil
	case wantsJSON(cmd):
		return errors.New(strings.Join(summary.Failures, "\n"))
	default:
		return errors.New("the test failed") // The summary has listed the failures.
	}
}

// inLoadTerms is inFlagTerms for a command whose argument is a URL.
func inLoadTerms(err error) error {
	if fault, ok := errors.AsType[*strict.Error](err); ok && fault.Path == "url" {
		return usagef("the URL: %w", fault.Err)
	}
	return inFlagTerms(err)
}

// showSummary prints a summary, and writes its HTML page to reportPath unless that is empty. It tries both, even if one fails.
func showSummary(cmd *cobra.Command, summary *load.Summary, reportPath string) error {
	writeErr := writeFile(reportPath, func(w io.Writer) error { return summary.Report().WriteHTML(w) })
	printErr := printResult(cmd, summary, func(w io.Writer) error {
		_, err := fmt.Fprint(w, drawChart(summary.Traffic()), "\n", summary.Text())
		return err
	})
	return errors.Join(writeErr, printErr)
}
