// Package python ships the Python module with which users write their own models, and the files of a new task that uses it.
//
// It serves the deviceflow command, and its names may change in any release.
package python

import (
	_ "embed"
	"os"
	"path/filepath"
)

// Module is the text of deviceflow.py.
//
//go:embed deviceflow.py
var Module []byte

// ModuleName is the module's file name.
const ModuleName = "deviceflow.py"

// Install writes the module into a new directory, and returns the environment in which programs can import it.
// That also tells the module that it has questions to answer.
func Install(dir string) (env []string, err error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	path := dir
	if own := os.Getenv("PYTHONPATH"); own != "" {
		path += string(os.PathListSeparator) + own
	}
	return []string{"PYTHONPATH=" + path, "DEVICEFLOW_ASKS=1"}, os.WriteFile(filepath.Join(dir, ModuleName), Module, 0o600)
}
