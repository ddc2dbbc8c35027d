package config

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/sorter"
	"github.com/simdc/deviceflow/strategy"
)

//go:embed presets/*.yaml
var presetFiles embed.FS

// A Preset is default settings for a flow in front of one kind of server, such as Flower.
type Preset struct {
	Name string `json:"name,omitempty"`
	// Text is the preset's file, with its comments.
	Text string `json:"-"`

	About string `json:"about,omitempty"`
	// GRPC applies with a grpc or grpcs upstream, and HTTP with any other.
	GRPC *PresetSettings `json:"grpc,omitempty"`
	HTTP *PresetSettings `json:"http,omitempty"`
	// Advice is shown for a flow that drops messages. In it, {wait} becomes the seconds for which the flow may
	// keep a round's last message, and {timeout} a time-out that the server could safely use.
	Advice string `json:"advice,omitempty"`
}

// PresetSettings are a preset's defaults for one protocol: keys of a Flow, and some lists that Flow has no key for.
type PresetSettings struct {
	Match       sorter.Match      `json:"match,omitzero"`
	Reply       Reply             `json:"reply,omitempty"`
	Key         sorter.Field      `json:"key,omitzero"`
	Device      sorter.Field      `json:"device,omitzero"`
	AckReply    *Response         `json:"ack_reply,omitempty"`
	DropReply   *Response         `json:"drop_reply,omitempty"`
	ResendPause strategy.Duration `json:"resend_pause,omitzero"`
	MaxHold     strategy.Duration `json:"max_hold,omitzero"`

	// NoMaxHold has the paths whose clients would not come back after max_hold.
	NoMaxHold []string `json:"no_max_hold,omitempty"`
	// Routine has the paths that are expected to pass through, and so cause no warning.
	Routine []string `json:"routine,omitempty"`
	// Weights has the paths that pass through and carry the bulk of a result. A delay's bandwidth applies to them too.
	Weights []string `json:"weights,omitempty"`
	// PassingDevices say where other paths than those of Match name their device, if Device is not a header.
	PassingDevices []PassingDevice `json:"passing_devices,omitempty"`
}

// PresetExtras are the parts of a preset that Flow has no key for. They are stored beside the flow, and affect how it runs.
type PresetExtras struct {
	Advice         string          `json:"advice,omitempty"`
	NoMaxHold      []string        `json:"no_max_hold,omitempty"`
	Routine        []string        `json:"routine,omitempty"`
	Weights        []string        `json:"weights,omitempty"`
	PassingDevices []PassingDevice `json:"passing_devices,omitempty"`
}

// PresetNames lists the presets that are built in.
func PresetNames() (names []string) {
	files, _ := fs.ReadDir(presetFiles, "presets") // The folder is embedded, so it can always be read.
	for _, file := range files {
		names = append(names, strings.TrimSuffix(file.Name(), ".yaml"))
	}
	return names
}

func isPresetFile(name string) bool { return strings.ContainsAny(name, `./\`) }

// LoadPreset reads a preset that is built in or, if name has a dot or a slash, a file.
func LoadPreset(name string) (Preset, error) {
	var p Preset
	text, err := readPreset(name)
	if err != nil {
		return p, &Error{err}
	}
	document, err := strict.Decode(name, text, &p)
	if err != nil {
		return p, &Error{err}
	}
	if err := p.check(); err != nil {
		return p, &Error{document.Locate(err)}
	}
	p.Name = name
	p.Text = string(text)
	return p, nil
}

func readPreset(name string) ([]byte, error) {
	if isPresetFile(name) {
		return strict.ReadFile(name, DefaultMaxFile, "a preset")
	}
	text, err := presetFiles.ReadFile("presets/" + strings.ToLower(name) + ".yaml")
	if err != nil {
		return nil, fmt.Errorf("there is no preset %q; give one of %s, or a file such as ./mine.yaml",
			name, strings.Join(PresetNames(), ", "))
	}
	return text, nil
}

// applyPreset fills in what f leaves unset.
func applyPreset(f Flow, grpc bool) (Flow, PresetExtras, error) {
	p, err := LoadPreset(f.Preset)
	if err != nil {
		return f, PresetExtras{}, errors.New(err.Error()) // Only the text is kept, or the place in the preset's file would join the flow's.
	}
	s := p.HTTP
	if grpc {
		s = p.GRPC
	}
	switch {
	case s == nil && grpc:
		return f, PresetExtras{}, fmt.Errorf("%s has no `grpc` section, so its upstream must begin with http://", p.Name)
	case s == nil:
		return f, PresetExtras{}, fmt.Errorf("%s has no `http` section, so its upstream must begin with grpc://", p.Name)
	case f.Reply.orDefault() == Ack && s.Reply.orDefault() != Ack:
		return f, PresetExtras{}, fmt.Errorf("%s is for clients that need the server's own answer, so it cannot have `reply: ack`",
			p.Name)
	}
	f, extras := s.applyDefaults(f)
	extras.Advice = p.Advice
	return f, extras, nil
}

// applyDefaults gives f the preset's value for each field that it leaves unset.
func (s *PresetSettings) applyDefaults(f Flow) (Flow, PresetExtras) {
	// The flow's methods, paths and task id replace the preset's. Its conditions on headers and fields are added to the
	// preset's, so that a flow can narrow a preset without repeating it.
	m := &f.Match
	if len(m.Methods) == 0 {
		m.Methods = s.Match.Methods
	}
	if m.Path == "" && len(m.Paths) == 0 {
		m.Path, m.Paths = s.Match.Path, s.Match.Paths
	}
	m.TaskID = cmp.Or(m.TaskID, s.Match.TaskID)
	m.Headers = merged(s.Match.Headers, m.Headers)
	m.JSON = merged(s.Match.JSON, m.JSON)
	m.Proto = merged(s.Match.Proto, m.Proto)

	f.Reply = cmp.Or(f.Reply, s.Reply)
	f.Key = cmp.Or(f.Key, s.Key)
	f.Device = cmp.Or(f.Device, s.Device)
	f.DropReply = cmp.Or(f.DropReply, s.DropReply)
	f.MaxHold = cmp.Or(f.MaxHold, s.MaxHold)
	f.ResendPause = cmp.Or(f.ResendPause, s.ResendPause)
	// The preset's ack_reply would be an error in a flow that has chosen to hold instead.
	if f.Reply.orDefault() == s.Reply.orDefault() {
		f.AckReply = cmp.Or(f.AckReply, s.AckReply)
	}
	return f, PresetExtras{NoMaxHold: s.NoMaxHold, Routine: s.Routine, Weights: s.Weights, PassingDevices: s.PassingDevices}
}

// merged returns the entries of both maps. Those of over win.
func merged(base, over map[string]string) map[string]string {
	if len(base) == 0 {
		return over
	}
	all := maps.Clone(base)
	maps.Copy(all, over)
	return all
}

func (p Preset) check() error {
	if p.GRPC == nil && p.HTTP == nil {
		return strict.Errorf("grpc", "is missing: a preset needs a `grpc` or an `http` section")
	}
	if err := p.GRPC.check("grpc"); err != nil {
		return err
	}
	return p.HTTP.check("http")
}

// check compiles the flow that a section alone would give, for an upstream with this scheme.
func (s *PresetSettings) check(scheme string) error {
	if s == nil {
		return nil
	}
	filled, extras := s.applyDefaults(Flow{Preset: scheme, Reply: s.Reply.orDefault()})
	filled, err := withFiles(filled, new(fileReader).fill)
	if err != nil {
		return strict.At(scheme, err)
	}
	f := Compiled{Flow: filled, Extras: extras, Address: upstream.Address{Scheme: scheme}}
	if err := f.compileSorting(); err != nil {
		return strict.At(scheme, err)
	}
	return strict.At(scheme, f.compileReplies())
}
