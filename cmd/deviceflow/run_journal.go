package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/runner"
)

// runJournalFormat is the version of the lines of `run --journal`.
const runJournalFormat = 1

// A runJournal is the file of `run --journal`. A nil runJournal writes nothing.
type runJournal struct {
	file *os.File
	out  *bufio.Writer
}

// A runJournalLine names its run only if the command has several.
type runJournalLine struct {
	runner.JournalEntry
	Variant string `json:"variant,omitempty"`
	Seed    *int64 `json:"seed,omitempty"`
	Format  int    `json:"format"`
}

// createRunJournal returns nil if there is no path.
func createRunJournal(path string) (*runJournal, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	return &runJournal{file: file, out: bufio.NewWriter(file)}, nil
}

// writerFor returns the [runner.Options.Journal] of a variant.
func (j *runJournal) writerFor(variant task.Variant, single bool) func(runner.JournalEntry) {
	if j == nil {
		return nil
	}
	line := runJournalLine{Format: runJournalFormat}
	if !single {
		line.Variant, line.Seed = variant.Name, &variant.Task.Seed
	}
	encoder := json.NewEncoder(j.out)
	return func(entry runner.JournalEntry) {
		line.JournalEntry = entry
		_ = encoder.Encode(&line) // The buffer keeps its first error for close.
	}
}

func (j *runJournal) close() error {
	if j == nil {
		return nil
	}
	if err := errors.Join(j.out.Flush(), j.file.Close()); err != nil {
		return fmt.Errorf("the journal is missing lines: %w", err)
	}
	return nil
}
