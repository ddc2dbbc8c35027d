// Package scenario reads the steps of a visit: requests, waits, checks on answers, values kept from them, and retries.
//
// It serves the deviceflow command, and its names may change in any release.
package scenario

import (
	"fmt"
	"path/filepath"

	"github.com/simdc/deviceflow/internal/distribution"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/sim/load/target"
)

// maxFile limits a scenario's own file, in bytes.
const maxFile = 1 << 20

// A File is a scenario with all that it names, so that it can be compiled on another machine.
type File struct {
	Name string
	Data []byte
	// Attached has the bodies and payloads, by their paths as the scenario spells them.
	Attached map[string][]byte
	// Protos and ImportPaths are local paths.
	Protos, ImportPaths []string
}

// A spec is what a scenario's file says.
type spec struct {
	Proto      []string   `json:"proto"`
	ImportPath []string   `json:"import_path"`
	Steps      []stepSpec `json:"steps"`
	Retry      *retrySpec `json:"retry"`
}

// A stepSpec is a wait, or a request.
type stepSpec struct {
	Wait *waitSpec `json:"wait"`

	Name    string            `json:"name"`
	URL     string            `json:"url"`
	Method  string            `json:"method"`
	Headers map[string]string `json:"headers"`
	HTTP2   bool              `json:"http2"`
	OneWay  bool              `json:"one_way"`

	Body         *string    `json:"body"`
	BodyFile     string     `json:"body_file"`
	BodySize     units.Size `json:"body_size"`
	Raw          bool       `json:"raw"`
	Payload      string     `json:"payload"`
	PayloadField string     `json:"payload_field"`
	Chunk        units.Size `json:"chunk"`

	Check string              `json:"check"`
	Keep  map[string]keepSpec `json:"keep"`
	Retry *retrySpec          `json:"retry"`
}

// A waitSpec is a distribution, or a fixed time alone.
type waitSpec struct {
	distribution.Spec[units.Duration]

	// malformed is the error in the text that Shorthand was given.
	malformed error
}

// Shorthand implements [strict.Shorthander].
func (w *waitSpec) Shorthand(text string) {
	w.Fixed = new(units.Duration)
	w.malformed = w.Fixed.UnmarshalText([]byte(text))
}

// Read reads a scenario, and the files that it names. Their paths begin at its folder.
func Read(path string) (_ *File, err error) {
	f := &File{Name: path, Attached: map[string][]byte{}}
	if f.Data, err = strict.ReadFile(path, maxFile, "a scenario"); err != nil {
		return nil, err
	}
	s, document, err := f.decode()
	if err != nil {
		return nil, err
	}
	for _, name := range s.Proto {
		f.Protos = append(f.Protos, f.beside(name))
	}
	for _, name := range s.ImportPath {
		f.ImportPaths = append(f.ImportPaths, f.beside(name))
	}
	for i, step := range s.Steps {
		if err := strict.FirstError(f.attach("body_file", step.BodyFile), f.attach("payload", step.Payload)); err != nil {
			return nil, document.Locate(atStep(i, err))
		}
	}
	return f, nil
}

func (f *File) decode() (s spec, _ *strict.Document, err error) {
	document, err := strict.Decode(f.Name, f.Data, &s)
	return s, document, err
}

func (f *File) beside(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(f.Name), path)
}

func (f *File) attach(key, path string) (err error) {
	if path == "" {
		return nil
	}
	if f.Attached[path], err = strict.ReadFile(f.beside(path), target.MaxBody, "a body"); err != nil {
		return strict.Errorf(key, "%s", err) // Wrapping would make the attached file the place of the fault.
	}
	return nil
}

func atStep(i int, err error) error { return strict.At(fmt.Sprintf("steps[%d]", i), err) }
