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

// PresetSettings are the keys of a Flow that a preset can fill in.
type PresetSettings struct {
	Match     sorter.Match      `json:"match,omitzero"`
	Reply     Reply             `json:"reply,omitempty"`
	Key       sorter.Field      `json:"key,omitzero"`
	Device    sorter.Field      `json:"device,omitzero"`
	DropReply string            `json:"drop_reply,omitempty"`
	MaxHold   strategy.Duration `json:"max_hold,omitzero"`
}

// PresetNames lists the presets that are built in.
func PresetNames() (names []string) {
	files, _ := fs.ReadDir(presetFiles, "presets") // it is embedded
	for _, file := range files {
		names = append(names, strings.TrimSuffix(file.Name(), ".yaml"))
	}
	return names
}

// LoadPreset reads a preset that is built in or, if name has a dot or a slash, a file.
func LoadPreset(name string) (p Preset, err error) {
	var text []byte
	if strings.ContainsAny(name, `./\`) {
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

// applyPreset fills in what f leaves unset, and returns the preset's advice.
func applyPreset(f Flow, grpc bool) (_ Flow, advice string, err error) {
	p, err := LoadPreset(f.Preset)
	if err != nil {
		return f, "", errors.New(err.Error()) // its place is in another file
	}
	s, section := p.HTTP, "http"
	if grpc {
		s, section = p.GRPC, "grpc"
	}
	if s == nil {
		return f, "", fmt.Errorf("%s has no `%s` section, which this upstream needs", p.Name, section)
	}
	// Conditions add up, so that a flow can narrow a preset without repeating it.
	m := &f.Match
	if len(m.Methods) == 0 {
		m.Methods = s.Match.Methods
	}
	m.Path, m.TaskID = cmp.Or(m.Path, s.Match.Path), cmp.Or(m.TaskID, s.Match.TaskID)
	m.Headers, m.JSON, m.Proto = merged(s.Match.Headers, m.Headers), merged(s.Match.JSON, m.JSON), merged(s.Match.Proto, m.Proto)
	f.Reply, f.Key, f.Device = cmp.Or(f.Reply, s.Reply), cmp.Or(f.Key, s.Key), cmp.Or(f.Device, s.Device)
	if f.Reply.orDefault() == Ack && s.Reply.orDefault() != Ack {
		return f, "", fmt.Errorf("%s is for clients that need the server's own answer, so it cannot have `reply: ack`", p.Name)
	}
	f.DropReply, f.MaxHold = cmp.Or(f.DropReply, s.DropReply), cmp.Or(f.MaxHold, s.MaxHold)
	return f, p.Advice, nil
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
	f := compiled{address: upstream.Address{Scheme: scheme}, Flow: Flow{
		Match: s.Match, Reply: s.Reply.orDefault(), Key: s.Key, Device: s.Device, DropReply: s.DropReply, MaxHold: s.MaxHold,
	}}
	return strict.At(scheme, cmp.Or(f.compileSorting(), f.checkReply()))
}
