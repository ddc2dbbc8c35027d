package task_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/internal/tasktest"
)

// namesTable fits a task whose check would open a file, which could then be any on the machine.
var namesTable = regexp.MustCompile(`(?i)trace|availability`)

// A task file is either refused with an error that names it, or can be written as JSON and read back
// as the same task, which is what --vary does.
func FuzzTaskFile(f *testing.F) {
	f.Add(tasktest.SmallFile)
	for _, folder := range []string{"tasks", "paper", "ray"} {
		paths, _ := filepath.Glob(filepath.Join("../examples", folder, "*.yaml"))
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				f.Fatal(err)
			}
			f.Add(string(text))
		}
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		if namesTable.MatchString(text) {
			return
		}
		first, err := task.Parse("task.yaml", []byte(text), dir)
		if err != nil {
			if _, ok := errors.AsType[*strict.Error](err); !ok || !strings.HasPrefix(err.Error(), "task.yaml") {
				t.Fatalf("got %T %[1]q, want an Error that names the file", err)
			}
			return
		}
		written, err := json.Marshal(first)
		if err != nil {
			t.Fatal(err)
		}
		second, err := task.Parse("task.json", written, dir)
		if err != nil {
			t.Fatalf("%s does not read back: %v", written, err)
		}
		if again, _ := json.Marshal(second); !bytes.Equal(written, again) {
			t.Fatalf("%s reads back as %s", written, again)
		}
	})
}
