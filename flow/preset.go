package flow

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

// A Preset is what a flow needs to know of one kind of server.
type Preset struct {
	Name string `json:"name,omitempty"`
	Text string `json:"-"` // the file, with its comments

	About  string          `json:"about,omitempty"`
	GRPC   *PresetSettings `json:"grpc,omitempty"` // for a grpc or grpcs upstream
	HTTP   *PresetSettings `json:"http,omitempty"`
	Advice string          `json:"advice,omitempty"` // for a flow that drops messages
}

// PresetSettings are the keys of a Flow that a preset can fill in, and what else it knows of a protocol.
type PresetSettings struct {
	Match       sorter.Match      `json:"match,omitzero"`
	Reply       Reply             `json:"reply,omitempty"`
	Key         sorter.Field      `json:"key,omitzero"`
	Device      sorter.Field      `json:"device,omitzero"`
	AckReply    *Response         `json:"ack_reply,omitempty"`
	DropReply   *Response         `json:"drop_reply,omitempty"`
	ResendPause strategy.Duration `json:"resend_pause,omitzero"`
	MaxHold     strategy.Duration `json:"max_hold,omitzero"`

	NoMaxHold []string `json:"no_max_hold,omitempty"` // paths whose clients would not come back after max_hold
	Routine   []string `json:"routine,omitempty"`     // paths that are expected to pass through, and cause no warning
}

// presetNotes are what a flow keeps of its preset, besides the keys that were filled in.
type presetNotes struct {
	Advice    string   `json:"advice,omitempty"`
	NoMaxHold []string `json:"no_max_hold,omitempty"`
	Routine   []string `json:"routine,omitempty"`
}

// PresetNames lists the presets that are built in.
func PresetNames() (names []string) {
	files, _ := fs.ReadDir(presetFiles, "presets") // it is embedded
	for _, file := range files {
		names = append(names, strings.TrimSuffix(file.Name(), ".yaml"))
	}
	return names
}

func isPresetFile(name string) bool { return strings.ContainsAny(name, `./\`) }

// LoadPreset reads a preset that is built in or, if name has a dot or a slash, a file.
func LoadPreset(name string) (p Preset, err error) {
	var text []byte
	if isPresetFile(name) {
		text, err = strict.ReadFile(name, DefaultMaxFile, "a preset")
	} else if text, err = presetFiles.ReadFile("presets/" + strings.ToLower(name) + ".yaml"); err != nil {
		err = fmt.Errorf("there is no preset %q; give one of %s, or a file such as ./mine.yaml", name, strings.Join(PresetNames(), ", "))
	}
	if err == nil {
		var document *strict.Document
		if document, err = strict.Decode(name, text, &p); err == nil {
			err = document.Locate(p.check())
		}
	}
	if err != nil {
		return p, &ConfigError{err}
	}
	p.Name, p.Text = name, string(text)
	return p, nil
}

// applyPreset fills in what f leaves unset.
func applyPreset(f Flow, grpc bool) (Flow, presetNotes, error) {
	p, err := LoadPreset(f.Preset)
	if err != nil {
		return f, presetNotes{}, errors.New(err.Error()) // its place is in another file
	}
	s, section, other := p.HTTP, "http", "grpc"
	if grpc {
		s, section, other = p.GRPC, "grpc", "http"
	}
	switch {
	case s == nil:
		return f, presetNotes{}, fmt.Errorf("%s has no `%s` section, so its upstream must begin with %s://", p.Name, section, other)
	case f.Reply.orDefault() == Ack && s.Reply.orDefault() != Ack:
		return f, presetNotes{}, fmt.Errorf("%s is for clients that need the server's own answer, so it cannot have `reply: ack`", p.Name)
	}
	f, notes := s.fillIn(f)
	notes.Advice = p.Advice
	return f, notes, nil
}

func (s *PresetSettings) fillIn(f Flow) (Flow, presetNotes) {
	// Conditions add up, so that a flow can narrow a preset without repeating it.
	m := &f.Match
	if len(m.Methods) == 0 {
		m.Methods = s.Match.Methods
	}
	if m.Path == "" && len(m.Paths) == 0 {
		m.Path, m.Paths = s.Match.Path, s.Match.Paths
	}
	m.TaskID = cmp.Or(m.TaskID, s.Match.TaskID)
	m.Headers, m.JSON, m.Proto = merged(s.Match.Headers, m.Headers), merged(s.Match.JSON, m.JSON), merged(s.Match.Proto, m.Proto)

	f.Reply, f.Key, f.Device = cmp.Or(f.Reply, s.Reply), cmp.Or(f.Key, s.Key), cmp.Or(f.Device, s.Device)
	f.DropReply, f.MaxHold = cmp.Or(f.DropReply, s.DropReply), cmp.Or(f.MaxHold, s.MaxHold)
	f.ResendPause = cmp.Or(f.ResendPause, s.ResendPause)
	if f.Reply.orDefault() == s.Reply.orDefault() {
		f.AckReply = cmp.Or(f.AckReply, s.AckReply)
	}
	return f, presetNotes{NoMaxHold: s.NoMaxHold, Routine: s.Routine}
}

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
	return cmp.Or(p.GRPC.check("grpc"), p.HTTP.check("http"))
}

func (s *PresetSettings) check(scheme string) error {
	if s == nil {
		return nil
	}
	f := compiled{address: upstream.Address{Scheme: scheme}}
	f.Flow, f.preset = s.fillIn(Flow{Reply: s.Reply.orDefault()})
	var err error
	if f.Flow, err = f.withFiles((&tableReader{}).fill); err == nil {
		err = cmp.Or(f.compileSorting(), f.compileReply())
	}
	return strict.At(scheme, err)
}
