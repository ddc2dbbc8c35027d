package config

import (
	"cmp"
	"crypto/tls"
	"math"
	"regexp"
	"runtime"

	"github.com/simdc/deviceflow/internal/parallel"
	"github.com/simdc/deviceflow/internal/profile"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/shelf/redis"
	"github.com/simdc/deviceflow/sorter/match"
	"github.com/simdc/deviceflow/strategy"
)

// A Compiler has the checked settings that all flows share, and compiles flows against them. Flows from the
// file, the flags and the control API all pass through it. It does not change once it is made.
type Compiler struct {
	// TLS secures the devices' connections. It is nil if they are plain.
	TLS *tls.Config
	// Upstream is the Config's own. It is zero if the Config has none.
	Upstream upstream.Address
	// Redis is nil if the shelf is a folder.
	Redis *redis.Options
	// Device is the Config's own. It is nil if the Config has none.
	Device *match.Locator
	// Fleet is nil if the Config has neither a network nor profiles.
	Fleet *profile.Fleet

	Limits      Limits
	Descriptors Descriptors
	Folders     Folders

	listen string
	fixed  fixedSettings
}

// Compile checks a whole Config, and returns its shared settings and its flows. Its error is an [*Error].
func Compile(c Config) (*Compiler, []*Compiled, error) {
	compiler, err := newCompiler(c)
	if err != nil {
		return nil, nil, c.Locate(err)
	}
	flows, err := compiler.compileFile(c)
	return compiler, flows, c.Locate(err)
}

func newCompiler(c Config) (_ *Compiler, err error) {
	if err := checkAddresses(c); err != nil {
		return nil, err
	}
	if c.Journal.Devices && c.Journal.File == "" {
		return nil, strict.Errorf("journal", "has `devices` and no `file`; write {file: j.jsonl, devices: true}")
	}
	compiler := &Compiler{
		Descriptors: divideDescriptors(wire.FileLimit()),
		listen:      cmp.Or(c.Listen, DefaultListen),
		fixed:       fixedSettingsOf(c),
	}
	if shelfURL.MatchString(c.Shelf) {
		if compiler.Redis, err = redis.ParseURL(c.Shelf); err != nil {
			return nil, strict.At("shelf", err)
		}
	}
	if compiler.Limits, err = c.Limits.withDefaults(compiler.Descriptors); err != nil {
		return nil, strict.At("limits", err)
	}
	if err := compiler.setBodies(c.Bodies); err != nil {
		return nil, strict.At("bodies", err)
	}
	if compiler.Folders, err = foldersOf(c, compiler.Redis); err != nil {
		return nil, err
	}
	if compiler.TLS, err = c.TLS.load(); err != nil {
		return nil, strict.At("tls", err)
	}
	if compiler.Device, err = compileDevice(c.Device); err != nil {
		return nil, err
	}
	if compiler.Fleet, err = loadFleet(c); err != nil {
		return nil, err
	}
	if compiler.Upstream, err = compiler.sharedUpstream(c); err != nil {
		return nil, err
	}
	if compiler.TLS != nil && compiler.Upstream.Opaque() {
		compiler.TLS.NextProtos = nil // The proxy cannot know which protocols the upstream speaks.
	}
	return compiler, checkWithoutRequests(c, compiler.Upstream)
}

// shelfURL also fits a mistyped URL, which must not become a folder named after its password.
var shelfURL = regexp.MustCompile(`(?i)://|^rediss?(\+\w+)?:`)

// compileFile compiles the flows of a Config, on all cores.
func (c *Compiler) compileFile(cfg Config) ([]*Compiled, error) {
	if len(cfg.Flows) > c.Limits.Flows {
		return nil, strict.Errorf("flows", "there are %d, and limits.flows is %d", len(cfg.Flows), c.Limits.Flows)
	}
	flows := make([]*Compiled, len(cfg.Flows))
	files := &fileReader{dir: cfg.dir}
	err := parallel.For(len(flows), runtime.GOMAXPROCS(0), func(i int) (err error) {
		flows[i], err = c.compileToRun(cfg.Flows[i], files)
		return strict.At(flowKey(i), err)
	})
	if err != nil {
		return nil, err
	}
	return flows, checkDistinct(flows)
}

// CompileNew compiles a flow that is about to be stored. It applies the flow's preset, and reads the files that it names.
func (c *Compiler) CompileNew(f Flow) (*Compiled, error) {
	return c.compileToRun(f, &fileReader{})
}

// CompileStored compiles a flow that was accepted once, and so must still run. The limits on new flows do not apply.
func (c *Compiler) CompileStored(f Flow, extras PresetExtras, files Files) (*Compiled, error) {
	f, err := withFiles(f, files.Fill)
	if err != nil {
		return nil, err
	}
	lenient := *c
	lenient.Limits.Expression = math.MaxInt32
	lenient.listen = ""
	return lenient.compile(f, extras)
}

// Preview returns the strategy and dice of a flow that will send nothing, and so needs no upstream.
// Relative paths in the flow begin at dir.
func (c *Compiler) Preview(f Flow, dir string) (*strategy.Strategy, strategy.Dice, error) {
	previewer := *c
	if previewer.Upstream.Hosts == "" {
		previewer.Upstream, _ = upstream.Parse("http://upstream") // This URL is well formed.
	}
	compiled, err := previewer.compileGiven(f, &fileReader{dir: dir})
	if err != nil {
		return nil, strategy.Dice{}, err
	}
	return compiled.Dispatch.Strategy, strategy.NewDice(f.seed(), f.ID), nil
}

// compileToRun compiles a flow as a user gave it, and checks that this process has room to run it.
func (c *Compiler) compileToRun(f Flow, files *fileReader) (*Compiled, error) {
	compiled, err := c.compileGiven(f, files)
	if err != nil {
		return nil, err
	}
	return compiled, strict.FirstError(compiled.checkBeside(c.Upstream), c.checkRoomToHold(compiled))
}

// compileGiven compiles a flow as a user gave it, which may name a preset and files.
func (c *Compiler) compileGiven(f Flow, files *fileReader) (*Compiled, error) {
	var extras PresetExtras
	if f.Preset != "" {
		address, err := c.Address(f.Upstream, f.UpstreamHost, f.UpstreamTLS)
		if err != nil {
			return nil, err
		}
		f.Device = cmp.Or(f.Device, c.fixed.device) // What the user has written wins over the preset.
		if f, extras, err = applyPreset(f, address); err != nil {
			return nil, strict.At("preset", err)
		}
	}
	f, err := withFiles(f, files.fill)
	if err != nil {
		return nil, err
	}
	compiled, err := c.compile(f, extras)
	if err != nil {
		return nil, err
	}
	return compiled, checkCertificates(f.UpstreamTLS)
}

// checkRoomToHold checks that this process can hold as many requests as a round or a batch waits for.
func (c *Compiler) checkRoomToHold(f *Compiled) error {
	if f.Reply != Hold {
		return nil
	}
	key, needed := "round.messages", f.Round.Messages
	if s := f.Dispatch.Strategy; !s.Scheduled() && (needed == 0 || s.LargestBatch() < needed) {
		key, needed = "strategy.batches", s.LargestBatch()
	}
	// Calls and messages share their connections, so only HTTP requests need a descriptor each.
	if needed > c.Descriptors.Held && !f.Address.GRPC() && f.Each == EachRequest {
		return strict.Errorf(key, "%d requests cannot be held at once, because the limit on open files allows %d; "+
			"raise it (ulimit -n), or use `reply: ack`", needed, c.Descriptors.Held)
	}
	if needed > f.Limits.Held {
		return strict.Errorf(key, "%d requests cannot be held at once, because limits.held is %d", needed, f.Limits.Held)
	}
	return nil
}
