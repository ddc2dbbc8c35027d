package phones

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/phones/android"
	"github.com/simdc/deviceflow/phones/meter"
	"github.com/simdc/deviceflow/sim/operator"
)

// Work is a task's operators, and where they find their files.
type Work struct {
	Operators []operator.Spec
	Dir       string
	// Stderr gets the operators' error output, from many goroutines. It may be nil.
	Stderr io.Writer
	// Log is told of lost phones. The default is the cluster's log.
	Log *slog.Logger
}

// Check returns an error for the first operator that no phone could run.
func (w Work) Check() error {
	for i, spec := range w.Operators {
		if spec.Use == "" && spec.Phone == nil {
			return strict.Errorf(fmt.Sprintf("operators[%d]", i),
				"phones cannot run a program of this machine; say what they run in its place, as in phone: {binary: train-arm64}")
		}
	}
	return nil
}

// kind returns the [meter.Subject.Kind] under which the work is measured.
func (w Work) kind() string {
	if slices.ContainsFunc(w.Operators, func(s operator.Spec) bool { return s.Phone != nil && s.Phone.App != "" }) {
		return meter.App
	}
	return meter.Shell
}

const (
	archMark       = "{arch}"
	builtInProgram = "deviceflow-phone-" + archMark
	// builtInTimeout is no limit in practice, as on a server. The heartbeat finds a phone that hangs.
	builtInTimeout = units.Duration(30 * 24 * time.Hour)
)

// resolveOperator returns what the phone runs for an operator. The paths in it are absolute paths on this machine.
func (s *session) resolveOperator(spec operator.Spec, dir string) (form operator.OnPhone, err error) {
	if spec.Phone == nil {
		return s.builtIn(spec)
	}
	form = *spec.Phone
	form.Timeout = cmp.Or(form.Timeout, spec.Timeout)
	form.Binary = slices.Clone(form.Binary)
	form.Files = slices.Clone(form.Files)
	for i, file := range form.Files {
		form.Files[i] = resolvePath(dir, file)
	}
	if form.APK != "" {
		form.APK = resolvePath(dir, form.APK)
	}
	if len(form.Binary) > 0 {
		form.Binary[0], err = s.pathForArch(resolvePath(dir, form.Binary[0]))
	}
	return form, err
}

// builtIn returns the command line with which deviceflow-phone runs a built-in operator.
func (s *session) builtIn(spec operator.Spec) (operator.OnPhone, error) {
	path, err := s.pathForArch(filepath.Join(s.cluster.config.Programs, builtInProgram))
	if errors.Is(err, os.ErrNotExist) {
		// Go needs Android's NDK for every architecture but arm64, while a static program for Linux runs as it is.
		arch := s.archs()[0]
		system := "linux"
		if arch == "arm64" {
			system = "android"
		}
		err = fmt.Errorf("built-in operators need %s; build it in DeviceFlow's source with: "+
			"GOOS=%s GOARCH=%s CGO_ENABLED=0 go build -o %[1]q ./cmd/deviceflow-phone", path, system, arch)
	}
	if err != nil {
		return operator.OnPhone{}, err
	}
	argument, err := json.Marshal(spec)
	return operator.OnPhone{Binary: []string{path, string(argument)}, Timeout: builtInTimeout}, err
}

// ForEachArch returns a binary's path once for each architecture, with "{arch}" filled in.
func ForEachArch(pattern string) (paths []string) {
	for _, arch := range android.Archs() {
		paths = append(paths, strings.ReplaceAll(pattern, archMark, arch))
	}
	return paths
}

// archs returns Go's names for the phone's ABIs, the best first. There is at least one.
func (s *session) archs() (archs []string) {
	for _, abi := range s.ABIs {
		if arch := android.Arch(abi); arch != "" {
			archs = append(archs, arch)
		}
	}
	if len(archs) == 0 {
		return []string{"arm64"}
	}
	return archs
}

// pathForArch fills in "{arch}" with the best of the phone's architectures for which the file exists.
// If there is no such file, it returns the path and the error of the best architecture.
func (s *session) pathForArch(pattern string) (path string, err error) {
	for _, arch := range s.archs() {
		candidate := strings.ReplaceAll(pattern, archMark, arch)
		_, statErr := os.Stat(candidate)
		if statErr == nil {
			return candidate, nil
		}
		if err == nil {
			path, err = candidate, statErr
		}
	}
	return path, err
}
