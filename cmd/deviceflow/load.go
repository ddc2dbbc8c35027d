package main

import (
	"io"
	"mime"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/sim/load/visit"
)

type loadFlags struct {
	test     visit.Plan
	strategy *strategyFlags
	file     string
	flowID   string
	maxFile  *flow.Size
	body     string
	data     string
	measure  *verdictFlags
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
	r := &f.test.Workload.Request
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
	set.DurationVar(&t.Timeout, "timeout", visit.DefaultTimeout, "how long to wait for each answer")
	set.StringVar(&r.TLS.CA, "ca", "", "trust the CAs in this `file`, in place of the system's")
	set.StringVar(&r.TLS.Cert, "cert", "", "present the client certificate in this `file`")
	set.StringVar(&r.TLS.Key, "key", "", "with the key in this `file`")
	set.BoolVar(&r.TLS.Insecure, "insecure", false, "accept any certificate")
	f.measure = addVerdictFlags(cmd)
	f.maxFile = addMaxFile(set)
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
	if f.file == "" && s.firstGiven() == "" && !f.measure.finding() {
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
	request := &f.test.Workload.Request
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
	body, err := io.ReadAll(io.LimitReader(source, visit.MaxBody+1))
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
	f.test.Workload.Request.URL = args[0]
	return f.measure.run(cmd, f.test)
}
