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
	Stderr    io.Writer    // gets the operators' error output, from many goroutines; may be nil
	Log       *slog.Logger // is told of lost phones; default: the cluster's
}

// Check says which operator no phone could run.
func (w Work) Check() error {
	for i, spec := range w.Operators {
		if spec.Use == "" && spec.Phone == nil {
			return strict.Errorf(fmt.Sprintf("operators[%d]", i), "phones cannot run a program of this machine; say what they run in its place, as in phone: {binary: train-arm64}")
		}
	}
	return nil
}

func (w Work) kind() string {
	if slices.ContainsFunc(w.Operators, func(s operator.Spec) bool { return s.Phone != nil && s.Phone.App != "" }) {
		return meter.App
	}
	return meter.Shell
}

const (
	archMark       = "{arch}"
	builtInProgram = "deviceflow-phone-" + archMark
	// builtInTimeout is no limit in practice, as on a server. A phone that hangs is found out by its keeper.
	builtInTimeout = units.Duration(30 * 24 * time.Hour)
)

// form returns what a phone runs for an operator, with the paths that its files have here.
func (s *session) form(spec operator.Spec, dir string) (form operator.OnPhone, err error) {
	if spec.Phone == nil {
		return s.builtIn(spec)
	}
	form = *spec.Phone
	form.Timeout, form.Binary, form.Files = cmp.Or(form.Timeout, spec.Timeout), slices.Clone(form.Binary), slices.Clone(form.Files)
	for i, file := range form.Files {
		form.Files[i] = from(dir, file)
	}
	if form.APK != "" {
		form.APK = from(dir, form.APK)
	}
	if len(form.Binary) > 0 {
		form.Binary[0], err = s.forABI(from(dir, form.Binary[0]))
	}
	return form, err
}

func (s *session) builtIn(spec operator.Spec) (operator.OnPhone, error) {
	path, err := s.forABI(filepath.Join(s.cluster.config.Programs, builtInProgram))
	if errors.Is(err, os.ErrNotExist) {
		// Go needs Android's NDK for every kind but arm64, while a static program for Linux runs as it is.
		arch, system := s.archs()[0], "linux"
		if arch == "arm64" {
			system = "android"
		}
		err = fmt.Errorf("built-in operators need %s; build it in DeviceFlow's source with: GOOS=%s GOARCH=%s CGO_ENABLED=0 go build -o %[1]q ./cmd/deviceflow-phone", path, system, arch)
	}
	argument, marshalErr := json.Marshal(spec)
	return operator.OnPhone{Binary: []string{path, string(argument)}, Timeout: builtInTimeout}, cmp.Or(err, marshalErr)
}

// ForEachArch returns the paths that a binary's path may stand for.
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

// forABI returns the file for the best ABI that has one. With an error, it is the file that the best would have.
func (s *session) forABI(pattern string) (path string, err error) {
	for _, arch := range s.archs() {
		candidate := strings.ReplaceAll(pattern, archMark, arch)
		_, absent := os.Stat(candidate)
		if absent == nil {
			return candidate, nil
		}
		path, err = cmp.Or(path, candidate), cmp.Or(err, absent)
	}
	return path, err
}
