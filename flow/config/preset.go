package config

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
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
	// GRPC and HTTP are for requests, and the upstream's scheme chooses between them.
	GRPC *PresetSettings `json:"grpc,omitempty"`
	HTTP *PresetSettings `json:"http,omitempty"`
	// These sections are for the messages inside connections. Beside a section for requests with the same scheme, a flow takes
	// both kinds unless its Each chooses one.
	GRPCStream *PresetSettings `json:"grpc_stream,omitempty"`
	WebSocket  *PresetSettings `json:"websocket,omitempty"`
	MQTT       *PresetSettings `json:"mqtt,omitempty"`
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

	// Substitute is a message that the upstream gets in place of a dropped one, unless the flow has a drop_reply.
	Substitute string `json:"substitute,omitempty"`
	// Parts names the Socket.IO events that belong to a taken event, and share its fate. The last one completes it.
	Parts []string `json:"parts,omitempty"`
	// Advice replaces the preset's own.
	Advice string `json:"advice,omitempty"`
}

// PresetExtras are the parts of a preset that Flow has no key for. They are stored beside the flow, and affect how it runs.
type PresetExtras struct {
	Advice         string          `json:"advice,omitempty"`
	NoMaxHold      []string        `json:"no_max_hold,omitempty"`
	Routine        []string        `json:"routine,omitempty"`
	Weights        []string        `json:"weights,omitempty"`
	PassingDevices []PassingDevice `json:"passing_devices,omitempty"`

	// Streams says which messages a flow takes besides its requests. It is nil if there are none.
	Streams    *sorter.Match `json:"streams,omitempty"`
	Substitute string        `json:"substitute,omitempty"`
	Parts      []string      `json:"parts,omitempty"`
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
func applyPreset(f Flow, address upstream.Address) (Flow, PresetExtras, error) {
	p, err := LoadPreset(f.Preset)
	if err != nil {
		return f, PresetExtras{}, errors.New(err.Error()) // Only the text is kept, or the place in the preset's file would join the flow's.
	}
	s, streams, err := p.sectionsFor(&f, address)
	if err != nil {
		return f, PresetExtras{}, err
	}
	if f.Reply.orDefault() == Ack && s.Reply.orDefault() != Ack {
		return f, PresetExtras{}, fmt.Errorf("%s is for clients that need the server's own answer, so it cannot have `reply: ack`",
			p.Name)
	}
	f, extras := s.applyDefaults(f)
	extras.Advice = cmp.Or(s.Advice, p.Advice)
	if streams != nil && sameRequests(f.Match, s.Match) {
		extras.Streams, extras.Substitute, extras.Parts = new(streams.Match), streams.Substitute, streams.Parts
		extras.Streams.Headers = merged(streams.Match.Headers, f.Match.Headers)
	}
	return f, extras, nil
}

// sectionsFor returns the section that gives a flow its defaults, and sets the flow's Each if that section is for messages.
// Otherwise streams is the section whose messages the flow may take as well, or nil.
func (p Preset) sectionsFor(f *Flow, address upstream.Address) (main, streams *PresetSettings, err error) {
	requests, messages, name := p.HTTP, p.WebSocket, "http"
	switch {
	case address.GRPC():
		requests, messages, name = p.GRPC, p.GRPCStream, "grpc"
	case address.MQTT():
		requests, messages, name = nil, p.MQTT, "mqtt"
	case address.WebSocket():
		requests, messages, name = nil, cmp.Or(p.WebSocket, p.MQTT), "websocket"
	}
	each := Each(strings.ToLower(string(f.Each)))
	switch {
	case requests == nil && messages == nil:
		return nil, nil, fmt.Errorf("%s has no `%s` section, so its upstream must begin with %s", p.Name, name, p.schemes())
	case each == EachRequest && requests == nil:
		return nil, nil, fmt.Errorf("%s takes the messages inside connections, so it cannot have `each: request`", p.Name)
	case each == EachMessage && messages == nil:
		return nil, nil, fmt.Errorf("%s takes whole requests at such an upstream, so it cannot have `each: message`", p.Name)
	case each == EachRequest:
		return requests, nil, nil
	case each == EachMessage || requests == nil:
		f.Each = cmp.Or(f.Each, EachMessage)
		return messages, nil, nil
	default:
		return requests, messages, nil
	}
}

// A section is one of a preset's PresetSettings, with its key and what it is for.
type section struct {
	*PresetSettings
	key, scheme string
	each        Each
}

// sections returns those that the preset has.
func (p Preset) sections() []section {
	return slices.DeleteFunc([]section{
		{p.HTTP, "http", "http", EachRequest}, {p.WebSocket, "websocket", "http", EachMessage},
		{p.GRPC, "grpc", "grpc", EachRequest}, {p.GRPCStream, "grpc_stream", "grpc", EachMessage},
		{p.MQTT, "mqtt", "mqtt", EachMessage},
	}, func(s section) bool { return s.PresetSettings == nil })
}

// schemes lists for users the upstreams that the preset is for.
func (p Preset) schemes() string {
	var schemes []string
	for _, s := range p.sections() {
		schemes = append(schemes, s.scheme+"://")
	}
	return strings.Join(slices.Compact(schemes), " or ")
}

// sameRequests reports whether a flow's match has its preset's paths and fields. One that has others has chosen particular
// requests, and so does not want the preset's streams.
func sameRequests(flow, preset sorter.Match) bool {
	return flow.Path == preset.Path && slices.Equal(flow.Paths, preset.Paths) && flow.TaskID == preset.TaskID &&
		maps.Equal(flow.JSON, preset.JSON) && maps.Equal(flow.Proto, preset.Proto)
}

// applyDefaults gives f the preset's value for each field that it leaves unset.
func (s *PresetSettings) applyDefaults(f Flow) (Flow, PresetExtras) {
	// The flow's methods, paths, topic and task id replace the preset's. Its conditions on headers and fields are added to the
	// preset's, so that a flow can narrow a preset without repeating it.
	m := &f.Match
	if len(m.Methods) == 0 {
		m.Methods = s.Match.Methods
	}
	if m.Path == "" && len(m.Paths) == 0 {
		m.Path, m.Paths = s.Match.Path, s.Match.Paths
	}
	m.Topic = cmp.Or(m.Topic, s.Match.Topic)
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
	return f, PresetExtras{
		NoMaxHold: s.NoMaxHold, Routine: s.Routine, Weights: s.Weights, PassingDevices: s.PassingDevices,
		Substitute: s.Substitute, Parts: s.Parts,
	}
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
	if len(p.sections()) == 0 {
		return strict.Errorf("grpc", "is missing: a preset needs a `grpc`, `http`, `grpc_stream`, `websocket` or `mqtt` section")
	}
	for _, s := range p.sections() {
		if err := s.check(); err != nil {
			return strict.At(s.key, err)
		}
	}
	return nil
}

// check compiles the flow that the section alone would give.
func (s section) check() error {
	switch {
	case s.Substitute != "" && s.key != "grpc_stream" && s.key != "websocket":
		return strict.Errorf("substitute", "is only for the sections grpc_stream and websocket")
	case len(s.Parts) > 0 && s.key != "websocket":
		return strict.Errorf("parts", "is only for the section websocket")
	}
	filled, extras := s.applyDefaults(Flow{Preset: s.key, Each: s.each, Reply: s.Reply.orDefault()})
	filled, err := withFiles(filled, new(fileReader).fill)
	if err != nil {
		return err
	}
	f := Compiled{Flow: filled, Extras: extras, Address: upstream.Address{Scheme: s.scheme}}
	if err := f.compileSorting(); err != nil {
		return err
	}
	return f.compileReplies()
}
