package task

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/strategy"
)

// AllFiles returns the paths of all files that a run of the task reads, as they are written. Some may be empty.
func (t *Task) AllFiles() []string {
	paths := append(t.ProgramFiles(), t.phoneFiles()...)
	for _, e := range t.Fleet {
		paths = append(paths, t.Datasets[e.Dataset].CSV)
	}
	return append(paths, t.strategyFiles()...)
}

// DataFiles returns the paths of the files that a task file has the server itself read, as they are
// written. It reads none of them. A file that cannot be decoded names none.
func DataFiles(text []byte) []string {
	t := New()
	if _, err := strict.Decode("", text, t); err != nil {
		return nil
	}
	paths := slices.Concat(t.Files, t.strategyFiles())
	for _, d := range t.Datasets {
		paths = append(paths, d.CSV)
	}
	for _, op := range t.Operators {
		if op.Phone != nil {
			paths = slices.Concat(paths, op.Phone.Files, []string{op.Phone.APK})
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

func (t *Task) strategyFiles() (paths []string) {
	_, _ = t.Strategy.WithFiles(func(f *strategy.File) error {
		paths = append(paths, f.Path)
		return nil
	})
	return paths
}

// ProgramFiles returns Files, and those of the programs' arguments that name files.
func (t *Task) ProgramFiles() []string {
	paths := slices.Clone(t.Files)
	for _, op := range t.Operators {
		paths = append(paths, t.filesAmong(op.Run)...)
	}
	return paths
}

func (t *Task) filesAmong(arguments []string) []string {
	return slices.DeleteFunc(slices.Clone(arguments), func(argument string) bool {
		info, err := os.Stat(t.Path(argument))
		return err != nil || !info.Mode().IsRegular()
	})
}

// phoneFiles returns the files that the operators need for phones, for every ABI that has one.
func (t *Task) phoneFiles() (paths []string) {
	if !slices.ContainsFunc(t.Fleet, func(e Entry) bool { return e.Phones+e.BenchmarkPhones > 0 }) {
		return nil
	}
	for _, op := range t.Operators {
		form := cmp.Or(op.Phone, &operator.OnPhone{})
		paths = slices.Concat(paths, form.Files, []string{form.APK}, t.filesAmong(form.Script))
		if len(form.Binary) > 0 {
			paths = append(paths, t.filesAmong(phones.ForEachArch(form.Binary[0]))...)
		}
	}
	return paths
}

// CheckFiles refuses a task whose data or programs are not here. It reads none of them.
func (t *Task) CheckFiles() error {
	for _, e := range t.Fleet {
		if path := t.Datasets[e.Dataset].CSV; path != "" {
			if _, err := os.Stat(t.Path(path)); err != nil {
				return t.Locate(strict.Errorf("datasets."+e.Dataset+".csv", "%s is not on the server, and was not uploaded", path))
			}
		}
	}
	if t.Ray != "" {
		return nil
	}
	return t.Locate(t.CheckPrograms())
}

// CheckPrograms refuses a program that is missing, which would otherwise fail device after device.
func (t *Task) CheckPrograms() error {
	for i, op := range t.Operators {
		if len(op.Run) == 0 {
			continue
		}
		program, err := op.Run[0], error(nil)
		if filepath.Base(program) != program {
			program, err = filepath.Abs(t.Path(program))
		}
		if err == nil {
			_, err = exec.LookPath(program)
		}
		if err != nil {
			return strict.Errorf(fmt.Sprintf("operators[%d].run", i), "%w; give the program and its arguments as a list, as in [python3, train.py]", err)
		}
	}
	return nil
}
