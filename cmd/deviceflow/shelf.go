package main

import (
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/shelf/embedded"
)

func shelfCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "shelf",
		Short:   "Check or repair a shelf's folder",
		Example: "  deviceflow shelf check",
		Args:    cobra.NoArgs,
		RunE:    showHelp,
	}
	cmd.AddCommand(shelfCheckCommand())
	return cmd
}

func shelfCheckCommand() *cobra.Command {
	var (
		dir    string
		repair bool
	)
	cmd := &cobra.Command{
		Use:   "check [folder]",
		Short: "Say what a shelf holds, and what of that is damaged",
		Long: `Check reads and verifies all that a shelf's folder holds. Stop the proxy first.
It exits with 1 if it finds damage, and changes nothing unless it is given --repair.

A repair replaces the shelf by a copy of all that can be read, so it needs room for that copy.
It deletes nothing: the old files move to a folder of their own within the shelf's.`,
		Example: "  deviceflow shelf check\n  deviceflow shelf check --repair /var/lib/deviceflow",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				if cmd.Flags().Changed("shelf") {
					return usagef("give the folder once, not also with --shelf")
				}
				dir = args[0]
			}
			return checkShelf(cmd, dir, repair)
		},
	}
	cmd.Flags().StringVar(&dir, "shelf", flow.DefaultShelf, "the shelf's `folder`, as given to serve")
	cmd.Flags().BoolVar(&repair, "repair", false, "keep all that can be kept, and make the shelf usable again")
	addJSON(cmd)
	return cmd
}

func checkShelf(cmd *cobra.Command, dir string, repair bool) error {
	if strings.Contains(dir, "://") {
		return usagef("only a shelf in a folder can be checked; Redis has redis-check-aof for its own files")
	}
	check := embedded.Check
	if repair {
		check = embedded.Repair
	}
	report, err := check(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	result := describeShelf(dir, report)
	if err := printText(cmd, result, result.text()); err != nil {
		return err
	}
	if !result.Sound && result.Kept == "" {
		return fmt.Errorf("the shelf is damaged; to keep all that can be kept, run: deviceflow shelf check --repair %s", dir)
	}
	return nil
}

// A shelfResult is what `shelf check` prints.
type shelfResult struct {
	Shelf string `json:"shelf"`
	// Sound says that no file was damaged when the check began.
	Sound bool `json:"sound"`
	// Unconverted says that the shelf has the first format, and has not been read.
	Unconverted bool              `json:"unconverted,omitempty"`
	Flows       []shelfFlowResult `json:"flows"`
	Records     int               `json:"records"`
	TaskFiles   int               `json:"task_files"`
	// Damage describes the damaged files, and Lost the messages and the files of tasks that cannot be read.
	Damage []string `json:"damage"`
	Lost   []string `json:"lost"`
	// RecordsInDoubt says that flows or tasks may have been lost.
	RecordsInDoubt bool `json:"records_in_doubt"`
	// WritesLost says that acknowledged writes are gone, with any messages that they had brought.
	WritesLost bool `json:"writes_lost"`
	// Kept is the folder to which a repair has moved the old files.
	Kept string `json:"kept,omitempty"`
}

type shelfFlowResult struct {
	ID       string `json:"id"`
	Messages int64  `json:"messages"`
	Bytes    int64  `json:"bytes"`
	Failed   int64  `json:"failed"`
	Damaged  int    `json:"damaged"`
	// ProgressLost says that a repair shelves the flow's messages anew.
	ProgressLost bool `json:"progress_lost"`
}

func describeShelf(dir string, r *embedded.Report) shelfResult {
	result := shelfResult{
		Shelf:          dir,
		Sound:          r.Sound(),
		Unconverted:    r.Unconverted,
		Flows:          []shelfFlowResult{},
		Records:        r.Records,
		TaskFiles:      r.Blobs,
		Damage:         []string{},
		Lost:           []string{},
		RecordsInDoubt: r.RecordsInDoubt,
		WritesLost:     r.WritesLost,
		Kept:           r.Kept,
	}
	if r.Unusable != nil {
		result.Damage = append(result.Damage, r.Unusable.Error())
	}
	for _, err := range r.Files {
		result.Damage = append(result.Damage, err.Error())
	}
	for _, s := range r.Shelves {
		result.Flows = append(result.Flows, shelfFlowResult{
			ID: s.Flow, Messages: s.Messages, Bytes: s.Bytes, Failed: s.Failed, Damaged: len(s.Damaged), ProgressLost: s.InDoubt,
		})
		for _, err := range s.Damaged {
			result.Lost = append(result.Lost, fmt.Sprintf("flow %s, %v", s.Flow, err))
		}
	}
	for _, err := range r.DamagedBlobs {
		result.Lost = append(result.Lost, fmt.Sprintf("a task's file, %v", err))
	}
	return result
}

func (r shelfResult) text() string {
	if r.Unconverted {
		return fmt.Sprintf("%s has an earlier format, which has no checksums. `deviceflow serve` converts it.\n", r.Shelf)
	}
	var text strings.Builder
	table := dashboards.Table{Head: []string{"FLOW", "MESSAGES", "SIZE", "FAILED", "DAMAGED"}}
	for _, f := range r.Flows {
		table.Add(f.ID, f.Messages, humanize.IBytes(uint64(f.Bytes)), f.Failed, f.Damaged)
	}
	if len(r.Flows) > 0 {
		text.WriteString(table.Terminal() + "\n")
	}
	fmt.Fprintf(&text, "%s has messages for %s. It also has %s (the settings of flows and tasks) and %s.\n",
		r.Shelf, english.Plural(len(r.Flows), "flow", ""), english.Plural(r.Records, "record", ""),
		english.Plural(r.TaskFiles, "task file", ""))
	writeList(&text, "Damage:", r.Damage)
	writeList(&text, "These cannot be read. Such a message fails in its turn:", r.Lost)
	writeList(&text, "A repair cannot bring back all:", r.doubts())

	if r.Sound {
		text.WriteString("No file is damaged.\n")
	}
	if r.Kept != "" {
		fmt.Fprintf(&text, "\nThe shelf has been repaired. Its old files are in %s; delete that when you no longer need it.\n", r.Kept)
	}
	return text.String()
}

func (r shelfResult) doubts() (doubts []string) {
	if r.WritesLost {
		doubts = append(doubts, "messages that came with the unreadable writes are lost, although their devices got 202")
	}
	for _, f := range r.Flows {
		if f.ProgressLost {
			doubts = append(doubts, fmt.Sprintf(
				"flow %s starts its counts and rounds again, and may send messages once more that were delivered or had failed", f.ID))
		}
	}
	if r.RecordsInDoubt {
		doubts = append(doubts, "flows and tasks that were made through the API may be missing")
	}
	return doubts
}

// writeList writes the first items of a list under a title. It writes nothing for an empty list.
func writeList(w io.Writer, title string, items []string) {
	const maxShown = 10
	if len(items) == 0 {
		return
	}
	fmt.Fprintf(w, "\n%s\n", title)
	for _, item := range items[:min(maxShown, len(items))] {
		fmt.Fprintf(w, "  %s\n", item)
	}
	if len(items) > maxShown {
		fmt.Fprintf(w, "  and %d more; --json lists all\n", len(items)-maxShown)
	}
}
