package main

import (
	"cmp"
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
	t, r, set := &f.test, &f.test.Request, cmd.Flags()
	set.SortFlags = false
	set.IntVar(&t.Messages, "messages", 0, "send `N` messages in a round (default: the flow's round.messages, or what a trace or stages hold)")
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
	set.DurationVar(&t.MaxLateness, "max-lateness", load.DefaultMaxLateness, "the plan is missed if over 1% of the messages leave later than this")
	set.StringArrayVar(&t.Expect, "expect", nil, "a `condition` on the summary that must hold; may be repeated")
	set.StringVarP(&t.Results, "results", "o", "", "write a line for each message to this .jsonl or .csv `file`")
	set.StringVar(&f.report, "report", "", "write a page with charts to this .html `file`")
	f.maxFile = addMaxFile(set)
	addJSON(cmd)
	return cmd
}

// chooseStrategy takes --over and --rate max, which mean more here than in a flow.
func (f *loadFlags) chooseStrategy() error {
	t, s := &f.test, f.strategy
	shaped := s.curve+s.trace+s.stages != ""
	switch t.FlatOut = strings.EqualFold(s.rate, "max"); {
	case t.FlatOut && (shaped || s.delay+s.spacing != "" || len(s.batches) > 0):
		return usagef("--rate max has no plan, so it goes with no other strategy")
	case f.file == "" && s.given() == "":
		return usagef("say when to send: --rate R or --rate max with --over D, the curve flags with --messages N, or -c FILE")
	case f.file == "" && !shaped && s.rate == "" && s.over > 0 && len(s.batches) == 0:
		s.curve = "1"
	case !shaped:
		t.Over, s.over, s.set.Lookup("over").Changed = s.over, 0, false
	}
	if t.FlatOut {
		s.rate = ""
	}
	one, err := s.choose(f.file, f.flowID, *f.maxFile)
	if err != nil {
		return err
	}
	t.Flow, t.Seed, t.Strategy, t.MaxRate = one.ID, *cmp.Or(one.Seed, new(int64(flow.DefaultSeed))), one.strategy, one.MaxRate
	t.Messages = cmp.Or(t.Messages, one.messages())
	return nil
}

func (f *loadFlags) readBody(cmd *cobra.Command) (err error) {
	r, from := &f.test.Request, cmd.InOrStdin()
	switch {
	case f.body != "" && f.data != "":
		return usagef("give --body or --data, not both")
	case f.data != "":
		if r.Body, r.ContentType = []byte(f.data), "text/plain; charset=utf-8"; strings.ContainsAny(f.data[:1], "{[") {
			r.ContentType = "application/json"
		}
		return nil
	case f.body == "":
		return nil
	case f.body != "-":
		file, err := os.Open(f.body)
		if err != nil {
			return usagef("--body: %w", err)
		}
		defer file.Close()
		from, r.ContentType = file, mime.TypeByExtension(filepath.Ext(f.body))
	}
	if r.Body, err = io.ReadAll(io.LimitReader(from, load.MaxBody+1)); err != nil {
		return usagef("--body: %w", err)
	}
	return nil
}

func (f *loadFlags) run(cmd *cobra.Command, args []string) error {
	if err := cmp.Or(f.chooseStrategy(), f.readBody(cmd), checkWritable(f.report)); err != nil {
		return err
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.SetDefaultGOMAXPROCS() // there is no disk to wait for
	}
	line := newProgress(cmd)
	f.test.Request.URL = args[0]
	f.test.Progress = func(p load.Progress) {
		line.show(fmt.Sprintf("%s ok, %s errors, p99 %v", humanize.Comma(int64(p.OK)), humanize.Comma(int64(p.Errors)), p.P99.Round(10*time.Microsecond)), p.Done, p.Total)
	}
	summary, err := f.test.Run(cmd.Context())
	line.clear()
	if err != nil {
		return inLoadTerms(err)
	}
	if err := showSummary(cmd, summary, f.report); err != nil || len(summary.Failures) == 0 {
		return err
	}
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		return errors.New(strings.Join(summary.Failures, "\n"))
	}
	return errors.New("the test failed")
}

// inLoadTerms is inFlagTerms for a command whose argument is a URL.
func inLoadTerms(err error) error {
	if fault, ok := errors.AsType[*strict.Error](err); ok && fault.Path == "url" {
		return usagef("the URL: %w", fault.Err)
	}
	return inFlagTerms(err)
}

func showSummary(cmd *cobra.Command, summary *load.Summary, report string) error {
	return errors.Join(writeFile(report, func(w io.Writer) error { return summary.Report().WriteHTML(w) }),
		printResult(cmd, summary, func(w io.Writer) error {
			_, err := fmt.Fprint(w, drawChart(summary.Traffic()), "\n", summary.Text())
			return err
		}))
}
