package python

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

var (
	//go:embed template/task.yaml
	taskTemplate string
	//go:embed template/first_model.py
	modelTemplate string
)

// TaskName is the name of the task file that [NewTask] writes.
const TaskName = "task.yaml"

// NewTask writes a task, its model and its labels into a directory, which it makes if need be. It returns their names.
// It writes nothing if any of them exists.
func NewTask(dir string) (names []string, err error) {
	names = []string{TaskName, "model.py", "labels.csv"}
	labels := "label\n" + strings.Repeat("0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n", 300)
	for _, name := range names {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return nil, fmt.Errorf("%s: %w; name another folder", filepath.Join(dir, name), fs.ErrExist)
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	for i, text := range []string{taskTemplate, modelTemplate, labels} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, names[i]), []byte(text), 0o666))
	}
	return names, err
}
