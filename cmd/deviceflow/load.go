package main

import (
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
	workload workloadFlags
	measure  *verdictFlags
}

func loadCommand() *cobra.Command {
	f := &loadFlags{strategy: newStrategyFlags()}
	cmd := &cobra.Command{
		Use:   "load (URL | --scenario FILE | URL --replay FILE) (--rate R|max --over D | --messages N with a strategy's flags or -c FILE)",
		Short: "Load-test a service along a curve, a trace or a rate",
		Long: `Send requests to an http, grpc, mqtt or ws URL (add an s for TLS) as a strategy says. A slow service never
slows the plan, and latency counts from the planned time. The path, the query, the headers and the body are Go
templates, with {{.Seq}}, {{.Device}}, {{.Round}}, {{.Data.COLUMN}}, and seeded values such as {{.Int 1 6}} and {{.UUID}}.
With --scenario or --replay, each message is a whole visit of one device.

It exits 1 if the plan is missed, if no request succeeds, or if an --expect is false.`,
		Example: `  deviceflow load http://127.0.0.1:9000/ --rate 500 --over 30s --expect "p99_ms < 200 && error_rate < 0.01"
  deviceflow load http://127.0.0.1:9000/v1/update --messages 100000 --curve "sin(t) + 1" --domain 0,6*pi --over 60s \
      --body update.json -H "X-Device-Id: {{.Device}}" --report report.html
  deviceflow load http://127.0.0.1:9000/ --rate max --over 10s --connections 256
  deviceflow load http://127.0.0.1:9000/ --find "p99_ms < 200"
  deviceflow load http://127.0.0.1:9000/ --rate 500 --over 30s -o new.jsonl --baseline old.jsonl
  deviceflow load grpc://127.0.0.1:9001/fl.Aggregator/Submit --proto fl.proto -d '{"device": "{{.Device}}"}' --rate 500 --over 30s
  deviceflow load --scenario visit.yaml --devices devices.csv --rate 200 --over 1m
  deviceflow load http://127.0.0.1:9000 --replay phone.jsonl --devices 100000 --rate 1000`,
		Args: cobra.MaximumNArgs(1),
		RunE: f.run,
	}
	t := &f.test
	set := cmd.Flags()
	set.SortFlags = false
	set.IntVar(&t.Messages, "messages", 0,
		"send `N` messages in a round (default: the flow's round.messages, or what a trace or stages hold)")
	set.IntVar(&t.Rounds, "rounds", 1, "send `N` rounds, one after another")
	set.AddFlagSet(f.strategy.set)
	set.Lookup("rate").Usage += "; max is as fast as the service answers"
	set.Lookup("over").Usage += "; or how long to send at a rate"
	set.StringVarP(&f.file, "config", "c", "", "take the strategy from this flow `file`")
	set.StringVar(&f.flowID, "flow", "", "the `id` of the flow, if the file has several")
	f.workload.add(set)
	set.IntVar(&t.Connections, "connections", 0, "at most `N` requests under way (default: as needed; 64 for --rate max)")
	set.DurationVar(&t.Timeout, "timeout", visit.DefaultTimeout, "how long to wait for each answer")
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
	if f.file == "" && len(s.kinds()) == 0 {
		f.implyStrategy()
	}
	f.test.FlatOut = strings.EqualFold(s.rate, "max")
	if f.test.FlatOut && (s.hasCurve() || s.delay != "" || s.spacing != "" || len(s.batches) > 0) {
		return usagef("--rate max has no plan, so it goes with no other strategy")
	}
	if f.file == "" && s.firstGiven() == "" && len(s.kinds()) == 0 {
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

// implyStrategy chooses the strategy of a search or a replay, when no flag has.
func (f *loadFlags) implyStrategy() {
	s, replay := f.strategy, f.test.Workload.Replay
	counted := f.test.Messages > 0 || f.workload.devices != ""
	switch {
	case f.measure.finding():
		s.rate = "10" // The search begins here.
	case replay != nil && (s.over == 0 || !counted):
		replay.OwnTiming, replay.ByDevice, replay.Over = true, counted, s.over
		s.batches, s.over = []int{1}, 0
	}
}

func (f *loadFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.workload.read(cmd, args, &f.test); err != nil {
		return err
	}
	if err := f.chooseStrategy(); err != nil {
		return err
	}
	if err := f.workload.readNetwork(f.file, *f.maxFile, &f.test.Workload); err != nil {
		return err
	}
	return f.measure.run(cmd, f.test)
}
