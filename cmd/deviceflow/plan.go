package main

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/strategy"
)

type planFlags struct {
	strategy *strategyFlags
	flowID   string
	messages int
	step     time.Duration
	out      string
	maxFile  *flow.Size
}

func planCommand() *cobra.Command {
	f := &planFlags{strategy: newStrategyFlags()}
	cmd := &cobra.Command{
		Use:   "plan (FILE | --curve F --domain A,B --over D) --messages N",
		Short: "Draw the schedule of one round, and send nothing",
		Example: `  deviceflow plan --curve "sin(t) + 1" --domain 0,6*pi --over 60s --messages 10000
  deviceflow plan examples/points.yaml --messages 5000 --out plan.svg`,
		Args: cobra.MaximumNArgs(1),
		RunE: f.run,
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.IntVar(&f.messages, "messages", 0, "a round of `N` messages (default: the flow's round.messages, or what a trace or stages hold)")
	set.StringVar(&f.flowID, "flow", "", "the `id` of the flow, if the file has several")
	set.AddFlagSet(f.strategy.set)
	set.DurationVar(&f.step, "step", 0, "count a curve's messages in bins this long (default 1s, or what suits the curve)")
	set.StringVarP(&f.out, "out", "o", "", "also write the chart to this .svg, .png or .csv `file`")
	f.maxFile = addMaxFile(set)
	addJSON(cmd)
	return cmd
}

func (f *planFlags) choose(args []string) (chosenFlow, error) {
	if len(args) > 0 {
		return f.strategy.choose(args[0], f.flowID, *f.maxFile)
	}
	if f.strategy.firstGiven() == "" {
		return chosenFlow{}, usagef("give a flow file, --curve or --batches, or another strategy's flags")
	}
	return f.strategy.choose("", f.flowID, 0)
}

func (f *planFlags) run(cmd *cobra.Command, args []string) error {
	chosen, err := f.choose(args)
	if err != nil {
		return err
	}
	if !cmd.Flags().Changed("messages") {
		f.messages = chosen.roundSize()
	}
	if f.messages < 1 || f.messages > 1e15 {
		return usagef("give the number of messages to draw with --messages, from 1 to 10^15")
	}
	if f.step < 0 {
		return usagef("--step cannot be negative")
	}

	printReadings(cmd, chosen.strategy)
	plan := chosen.strategy.Plan(f.messages, time.Now(), f.step, chosen.dice)
	chart := planChart(chosen.strategy, plan)
	if err := writeChart(f.out, chart); err != nil {
		return err
	}
	return printResult(cmd, plan, func(w io.Writer) error {
		_, err := fmt.Fprint(w, drawChart(chart), "\n", planSummary(chosen.strategy, plan, chosen.MaxRate))
		return err
	})
}

// batchesDrawn is about as many batches as a terminal can show apart.
const batchesDrawn = 30

func planChart(s *strategy.Strategy, plan strategy.Plan) dashboards.Chart {
	chart := dashboards.Chart{
		Title:  fmt.Sprintf("%d messages %s", plan.Messages, s.Describe()),
		XLabel: "seconds after the close",
		YLabel: "messages",
	}
	due := dashboards.Series{Name: "due", Style: dashboards.Stems}
	sent := dashboards.Series{Name: "after drops", Style: dashboards.Stems}
	if plan.Step > 0 {
		chart.YLabel = fmt.Sprintf("messages in %v", time.Duration(plan.Step*float64(time.Second)))
		due.Style, sent.Style = dashboards.Bars, dashboards.Bars
	}
	// Batches have no times, so they are drawn by their numbers.
	inBatches := !s.Scheduled() && plan.Step == 0
	for i, p := range plan.Points {
		if inBatches {
			if i == batchesDrawn {
				chart.Title += fmt.Sprintf(" (the first %d batches)", batchesDrawn)
				break
			}
			chart.XLabel = "batch"
			p.At = float64(i + 1)
		}
		due.X, due.Y = append(due.X, p.At), append(due.Y, float64(p.Send))
		sent.X, sent.Y = append(sent.X, p.At), append(sent.Y, float64(p.Send-p.Dropped))
	}
	chart.Series = append(chart.Series, due)
	if plan.Dropped > 0 {
		chart.Series = append(chart.Series, sent)
	}
	return chart
}

// planSummary returns the lines under a plan's chart. It warns if maxRate, unless zero, may slow the plan.
func planSummary(s *strategy.Strategy, plan strategy.Plan, maxRate float64) string {
	due := 0
	for _, p := range plan.Points {
		due += p.Send
	}
	text := fmt.Sprintf("%d due, %d dropped, %d sent", due, plan.Dropped, due-plan.Dropped)
	if s.Scheduled() || plan.Step > 0 {
		text += fmt.Sprintf(", ending %.12g s after the close", math.Round(plan.Seconds*1e3)/1e3)
	}
	if plan.Peak > 0 {
		text += fmt.Sprintf(", at up to %s a second", strconv.FormatFloat(plan.Peak, 'f', -1, 64))
	}
	text += ".\n"
	if plan.Leftover > 0 {
		text += fmt.Sprintf("No point takes %d of them; `leftover` says what becomes of those.\n", plan.Leftover)
	}
	if maxRate > 0 && (plan.Step == 0 || plan.Peak > maxRate) {
		text += fmt.Sprintf("max_rate lets through %g a second, so some will leave later than drawn.\n", maxRate)
	}
	return text
}
