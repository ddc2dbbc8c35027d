package task

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/strategy"
)

// AllFiles returns the paths of all files that a run of the task reads, as they are written. Some paths may be empty.
func (t *Task) AllFiles() []string {
	paths := slices.Concat(t.ProgramFiles(), t.filesAmong(t.Model.Run), t.filesAmong(t.Cloud.Aggregate.Run), t.phoneFiles())
	for _, e := range t.Fleet {
		paths = append(paths, t.Datasets[e.Dataset].File())
	}
	return append(paths, t.tableFiles()...)
}

// DataFiles takes the text of a task file, and returns the paths that the server itself would read for it, as they
// are written. It opens no file. A text that cannot be decoded names none.
func DataFiles(text []byte) []string {
	t := New()
	if _, err := strict.Decode("", text, t); err != nil {
		return nil
	}
	paths := slices.Concat(t.Files, t.tableFiles())
	for _, d := range t.Datasets {
		paths = append(paths, d.File())
	}
	for _, op := range t.Operators {
		if op.Phone != nil {
			paths = slices.Concat(paths, op.Phone.Files, []string{op.Phone.APK})
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// tableFiles returns the path of the profiles, which may be empty, and those of the strategy's tables, such as a trace.
func (t *Task) tableFiles() []string {
	paths := []string{t.Profiles}
	_, _ = t.Strategy.WithFiles(func(f *strategy.File) error {
		paths = append(paths, f.Path)
		return nil
	})
	return paths
}

// ProgramFiles returns Files, and those of the operators' arguments that name files.
func (t *Task) ProgramFiles() []string {
	paths := slices.Clone(t.Files)
	for _, op := range t.Operators {
		paths = append(paths, t.filesAmong(op.Run)...)
	}
	return paths
}

// filesAmong returns the arguments of a command that name existing files.
func (t *Task) filesAmong(arguments []string) []string {
	return slices.DeleteFunc(slices.Clone(arguments), func(argument string) bool {
		info, err := os.Stat(t.Path(argument))
		return err != nil || !info.Mode().IsRegular()
	})
}

// phoneFiles returns the files that the operators need for phones, including a binary's build for each ABI.
func (t *Task) phoneFiles() (paths []string) {
	if !slices.ContainsFunc(t.Fleet, func(e Entry) bool { return e.usesPhones() }) {
		return nil
	}
	for _, op := range t.Operators {
		if op.Phone == nil {
			continue
		}
		paths = slices.Concat(paths, op.Phone.Files, []string{op.Phone.APK}, t.filesAmong(op.Phone.Script))
		if len(op.Phone.Binary) > 0 {
			paths = append(paths, t.filesAmong(phones.ForEachArch(op.Phone.Binary[0]))...)
		}
	}
	return paths
}

// CheckFiles refuses a task whose data or programs are not on this machine. It reads no file.
func (t *Task) CheckFiles() error {
	for _, e := range t.Fleet {
		spec, key := t.Datasets[e.Dataset], "datasets."+e.Dataset
		if err := strict.FirstError(t.checkUploaded(key+".csv", spec.CSV), t.checkUploaded(key+".labels", spec.Labels)); err != nil {
			return t.Locate(err)
		}
	}
	if err := t.checkUploaded("profiles", t.Profiles); err != nil {
		return t.Locate(err)
	}
	if err := t.CheckModelPrograms(); err != nil {
		return t.Locate(err)
	}
	if t.Ray != "" {
		return nil
	}
	return t.Locate(t.CheckPrograms())
}

// checkUploaded refuses a path, unless it is empty, that leads to no file.
func (t *Task) checkUploaded(key, path string) error {
	if _, err := os.Stat(t.Path(path)); path != "" && err != nil {
		return strict.Errorf(key, "%s is not on the server, and was not uploaded", path)
	}
	return nil
}

// CheckPrograms refuses a program that is missing, which would otherwise fail device after device.
func (t *Task) CheckPrograms() error {
	for i, op := range t.Operators {
		if err := t.checkProgram(fmt.Sprintf("operators[%d].run", i), op.Run); err != nil {
			return err
		}
	}
	return nil
}

// CheckModelPrograms refuses a model's or a server's program that is missing. Both run beside the cloud, and never on Ray.
func (t *Task) CheckModelPrograms() error {
	return strict.FirstError(t.checkProgram("model.run", t.Model.Run), t.checkProgram("cloud.aggregate.run", t.Cloud.Aggregate.Run))
}

func (t *Task) checkProgram(key string, command []string) error {
	if len(command) == 0 {
		return nil
	}
	if err := t.findProgram(command[0]); err != nil {
		return strict.Errorf(key, "%w; give the program and its arguments as a list, as in [python3, train.py]", err)
	}
	return nil
}

// findProgram looks for a bare name on the PATH, and for any other name from the task's folder.
func (t *Task) findProgram(name string) (err error) {
	if filepath.Base(name) != name {
		if name, err = filepath.Abs(t.Path(name)); err != nil {
			return err
		}
	}
	_, err = exec.LookPath(name)
	return err
}
