package edgecloudsim

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/simdc/deviceflow/internal/strict"
)

// maxListed limits the obstacles in an error, and the keys in a note.
const maxListed = 30

// findings collects all that is wrong with the files or worth saying about them, so that one run lists it all.
type findings struct {
	faults []*fault
	// byCause has each fault under its text without the line, so that one that every VM has is listed once.
	byCause map[string]*fault
	notes   []string
}

type fault struct {
	*strict.Error
	// repeats counts the further places with the same fault.
	repeats int
}

func (f *findings) add(err *strict.Error) {
	cause := fmt.Sprint(err.File, "\n", err.Path, "\n", err.Err)
	if first := f.byCause[cause]; first != nil {
		if first.Line != err.Line {
			first.repeats++
		}
		return
	}
	if f.byCause == nil {
		f.byCause = map[string]*fault{}
	}
	f.byCause[cause] = &fault{Error: err}
	f.faults = append(f.faults, f.byCause[cause])
}

func (f *findings) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); len(f.notes) < maxListed && !slices.Contains(f.notes, text) {
		f.notes = append(f.notes, text)
	}
}

// err returns the faults as one error with a line for each, or nil.
func (f *findings) err() error {
	var all []error
	for _, one := range f.faults[:min(len(f.faults), maxListed)] {
		if one.repeats == 0 {
			all = append(all, one.Error)
		} else {
			all = append(all, fmt.Errorf("%w (and in %s)", one.Error, english.Plural(one.repeats, "more place", "")))
		}
	}
	if left := len(f.faults) - len(all); left > 0 {
		all = append(all, fmt.Errorf("and %d more", left))
	}
	if len(all) <= 1 {
		return errors.Join(all...)
	}
	return fmt.Errorf("the files have %d obstacles:\n%w", len(f.faults), errors.Join(all...))
}
