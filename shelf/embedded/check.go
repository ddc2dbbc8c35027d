package embedded

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/simdc/deviceflow/shelf/internal/local"
)

// A Survey says what a store holds, and which of that cannot be read.
type Survey = local.Survey

// A ShelfSurvey is the part of a Survey that is about one flow.
type ShelfSurvey = local.ShelfSurvey

// A Report is the result of checking a store.
type Report struct {
	// Survey is what the store holds or, if Unusable is set, what a repair would keep.
	Survey
	// Unconverted says that the store has the first format, which has no checksums. It has not been read.
	Unconverted bool
	// Unusable says why the store cannot be opened until it is repaired, or is nil.
	Unusable error
	// WritesLost says that acknowledged writes are gone, with any messages that they had brought.
	WritesLost bool
	// Files has an error for each damaged file that does not keep the store from being opened.
	Files []error
	// Kept is the folder to which a repair has moved the old files. It is empty if nothing was repaired.
	Kept string
}

// Sound reports whether all the store's files are as they were written.
func (r *Report) Sound() bool { return r.Unusable == nil && len(r.Files) == 0 }

// Check reads and verifies all that the store in dir holds. It changes none of that.
func Check(dir string, log *slog.Logger) (*Report, error) { return locate(dir, log).check(false) }

// Repair is Check, and then replaces a damaged store by a copy of all that can be read of it. A message that is damaged
// stays in the copy without its contents, and fails in its turn. Repair deletes none of the old files, so it needs
// room for that copy.
func Repair(dir string, log *slog.Logger) (*Report, error) { return locate(dir, log).check(true) }

func (l location) check(repair bool) (*Report, error) {
	report, err := l.checkFolder(repair)
	if err != nil {
		return nil, fmt.Errorf("check the shelf in %s: %w", l.dir, err)
	}
	return report, nil
}

var errNoShelf = errors.New("there is no shelf there")

func (l location) checkFolder(repair bool) (*Report, error) {
	if err := l.requireShelf(); err != nil {
		return nil, err
	}
	lock, err := l.lock()
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := l.finishRebuild(); err != nil {
		return nil, err
	}

	report := &Report{}
	found, err := l.examine()
	switch {
	case errors.Is(err, ErrNeedsRepair):
		report.Unusable = err
		report.WritesLost = found.writesAreLost()
	case err != nil:
		return nil, err
	case found.format == 0:
		return nil, errNoShelf
	case found.format == 1:
		return &Report{Unconverted: true}, nil
	}

	if err := l.surveyAndCopy(found, report, repair); err != nil {
		return nil, err
	}
	if !repair || report.Sound() {
		return report, nil
	}
	if err := l.move(l.path(draftName), l.path(repairedName)); err != nil {
		return nil, err
	}
	report.Kept, err = l.finishRepair()
	return report, err
}

// requireShelf keeps a mistyped folder from getting even a lock's file.
func (l location) requireShelf() error {
	for _, name := range []string{indexName, segmentsName, migratedName, repairedName} {
		if exists, err := l.exists(name); exists || err != nil {
			return err
		}
	}
	return errNoShelf
}

// surveyAndCopy fills in a report. For the repair of a store that is not sound, it also builds the draft.
func (l location) surveyAndCopy(found findings, report *Report, repair bool) (err error) {
	s, err := l.salvage(found, report.Unusable != nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	if report.Unusable == nil {
		report.Unusable = s.indexErr
	}

	v := view{index: s.index, segments: l.segments(), damage: newDamageTable(slog.New(slog.DiscardHandler))}
	if err := v.checkEnds(found.lastSegment()); err != nil {
		return err
	}
	if report.Survey, err = local.TakeSurvey(v, s.inDoubt); err != nil {
		return err
	}
	report.Files = v.damage.causes()
	if found.markErr != nil {
		report.Files = append(report.Files, found.markErr)
	}
	if !repair || report.Sound() {
		return nil
	}
	return l.buildDraft(func(to local.Engine) error { return local.Copy(v, to, s.inDoubt) })
}
