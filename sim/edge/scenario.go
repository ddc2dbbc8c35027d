// Package edge simulates systems of devices, edge servers and a cloud, to learn how they perform
// and what traffic they send the cloud.
//
// A [Scenario] holds one of two models, from package offload or package fog, which run on the same
// engine. [Scenario.Run] plays its sweep on all cores, and gives means with confidence intervals.
package edge

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge/engine"
	"github.com/simdc/deviceflow/sim/edge/fog"
	"github.com/simdc/deviceflow/sim/edge/offload"
)

// Limits on a scenario, beside those of the models.
const (
	MaxRepeats = 10_000
	MaxSamples = 10_000
)

// A Scenario is what to simulate.
type Scenario struct {
	// Name defaults to the name of the scenario's file.
	Name     string          `json:"name,omitempty"`
	Duration engine.Duration `json:"duration"`
	// WarmUp is the first part of Duration, which is not counted.
	WarmUp engine.Duration `json:"warm_up,omitempty"`
	// Sample is the step of timelines. The default is a hundredth of Duration.
	Sample  engine.Duration `json:"sample,omitempty"`
	Seed    *int64          `json:"seed,omitempty"`    // default 1
	Repeats int             `json:"repeats,omitempty"` // default 1

	Offload *offload.Spec `json:"offload,omitempty"`
	Fog     *fog.Spec     `json:"fog,omitempty"`

	// Dir is where relative paths start, and where policy programs run.
	Dir string `json:"-"`
	// Notes say how imported files were read. The results repeat them.
	Notes []string `json:"-"`
}

// Load reads and checks a scenario file.
func Load(path string) (*Scenario, error) {
	data, err := strict.ReadFile(path, engine.MaxFile, "a scenario")
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse is like [Load], but takes the file's contents as data.
func Parse(path string, data []byte) (*Scenario, error) {
	s := &Scenario{Name: strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), Dir: filepath.Dir(path)}
	document, err := strict.DecodeLarge(path, data, s)
	if err != nil {
		return nil, cmp.Or(otherKindOfFile(path, data), err)
	}
	if s.Fog != nil && s.Fog.Topology != "" {
		if len(s.Fog.Nodes) > 0 {
			return nil, document.Locate(strict.Errorf("fog.topology", "give nodes or a topology file, not both"))
		}
		if s.Fog.Nodes, err = s.readTopology(); err != nil {
			return nil, err
		}
		s.Fog.Topology = ""
	}
	if err := s.Check(); err != nil {
		return nil, document.Locate(err)
	}
	return s, nil
}

// otherKindOfFile returns an error that says what to do with a file of iFogSim or EdgeCloudSim, or nil for any other file.
func otherKindOfFile(path string, data []byte) error {
	var hint string
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case fog.IsTopology(data):
		hint = "this is an iFogSim topology, which holds no application; name it as fog.topology in a scenario that adds the " +
			"modules and edges, as examples/edge/topology.yaml does"
	case extension == ".properties" || extension == ".xml":
		hint = "this is no scenario; for EdgeCloudSim's files, give --edgecloudsim and all three: properties, edge devices, applications"
	default:
		return nil
	}
	return &strict.Error{File: path, Err: errors.New(hint)}
}

func (s *Scenario) readTopology() ([]fog.Node, error) {
	path := s.Fog.Topology
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.Dir, path)
	}
	data, err := strict.ReadFile(path, engine.MaxFile, "a topology")
	if err != nil {
		return nil, err
	}
	return fog.ReadTopology(path, data)
}

// Check reports the first fault that would keep s from running.
func (s *Scenario) Check() error {
	_, err := s.cases()
	return err
}

// cases checks the scenario, and returns the cases of its sweep.
func (s *Scenario) cases() ([]engine.Case, error) {
	if s.Duration == 0 {
		return nil, strict.Errorf("duration", "give the simulated time, such as 30m")
	}
	err := strict.FirstError(
		engine.CheckDuration("duration", s.Duration, time.Millisecond),
		engine.CheckDuration("warm_up", s.WarmUp, 0),
		s.checkPart("warm_up", s.WarmUp),
		engine.CheckDuration("sample", cmp.Or(s.Sample, s.Duration), time.Duration(s.Duration/MaxSamples)),
		engine.CheckRange("repeats", cmp.Or(s.Repeats, 1), 1, MaxRepeats),
	)
	if err != nil {
		return nil, err
	}
	if (s.Offload == nil) == (s.Fog == nil) {
		return nil, errors.New("give either offload, for tasks from moving devices, or fog, for modules on a tree")
	}
	if s.Fog != nil {
		cases, err := s.Fog.Cases()
		if err == nil {
			err = s.checkPart("start", s.Fog.Start)
		}
		return cases, strict.At("fog", err)
	}
	cases, err := s.Offload.Cases(s.Dir)
	if err == nil {
		err = s.checkPart("start", s.Offload.Start)
	}
	return cases, strict.At("offload", err)
}

// checkPart refuses a first part of the run, such as the warm-up, that takes the whole duration.
func (s *Scenario) checkPart(key string, part engine.Duration) error {
	if part >= s.Duration {
		return strict.Errorf(key, "%v leaves nothing of the duration, %v, of which it is a part", part, s.Duration)
	}
	return nil
}

// YAML writes s as a scenario file.
func (s *Scenario) YAML() ([]byte, error) { return strict.Encode(s) }
