package flow

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/shelf/redis"
	"github.com/simdc/deviceflow/sorter"
	"github.com/simdc/deviceflow/strategy"
)

// A compiler checks flows against the settings that they share. Flows from the file, the flags and
// the control API all pass through it.
type compiler struct {
	listen   string
	tls      *tls.Config      // nil for none
	upstream upstream.Address // zero if there is none
	redis    *redis.Options   // nil if the shelf is a folder
	limits   Limits
	share    fileShare
	folders  Folders
	journal  Journal
}

// A compiled is a checked Flow with its defaults filled in.
type compiled struct {
	Flow
	given  Flow // without defaults, but with what its preset filled in
	preset presetNotes

	matcher             *sorter.Matcher
	key, device         *sorter.Locator
	address             upstream.Address
	dispatch            dispatcher.Config
	ackReply, dropReply *sorter.Reply
	retries             retryPolicy
	routine, noMaxHold  sorter.Paths // from preset
}

func (c Config) compile() (*compiler, []*compiled, error) {
	shared, err := c.compiler()
	if err != nil {
		return nil, nil, c.locate(err)
	}
	flows, err := c.compileFlows(shared)
	return shared, flows, err
}

func (c Config) compileFlows(shared *compiler) ([]*compiled, error) {
	if len(c.Flows) > shared.limits.Flows {
		return nil, c.locate(strict.Errorf("flows", "there are %d, and limits.flows is %d", len(c.Flows), shared.limits.Flows))
	}
	flows, tables := make([]*compiled, len(c.Flows)), &tableReader{dir: c.dir}
	err := inParallel(len(flows), runtime.GOMAXPROCS(0), func(i int) (err error) {
		if flows[i], err = shared.compileNew(c.Flows[i], tables); err == nil {
			err = shared.fits(flows[i])
		}
		return strict.At(flowKey(i), err)
	})
	if err == nil {
		err = checkDistinct(flows)
	}
	return flows, c.locate(err)
}

func (c Config) compiler() (_ *compiler, err error) {
	shared := &compiler{listen: cmp.Or(c.Listen, DefaultListen), share: shareFiles(wire.FileLimit())}
	if err := cmp.Or(strict.At("listen", checkListen(c.Listen)), strict.At("admin", checkListen(c.Admin))); err != nil {
		return nil, err
	}
	if admin := cmp.Or(c.Admin, DefaultAdmin); loopback(admin) == loopback(shared.listen) && !strings.HasSuffix(admin, ":0") {
		return nil, strict.Errorf("admin", "is the address that devices connect to, %s; give it another", admin)
	}
	if c.Journal.Devices && c.Journal.File == "" {
		return nil, strict.Errorf("journal", "has `devices` and no `file`; write {file: j.jsonl, devices: true}")
	}
	shared.journal = c.Journal
	if shelfURL.MatchString(c.Shelf) {
		if shared.redis, err = redis.ParseURL(c.Shelf); err != nil {
			return nil, strict.At("shelf", err)
		}
	}
	if shared.limits, err = c.Limits.withDefaults(shared.share); err != nil {
		return nil, strict.At("limits", err)
	}
	if shared.folders, err = c.folders(shared.redis); err != nil {
		return nil, err
	}
	if shared.tls, err = c.TLS.config(); err != nil {
		return nil, strict.At("tls", err)
	}
	switch {
	case len(c.Upstream) > 0:
		if shared.upstream, err = shared.address(c.Upstream, c.UpstreamHost, c.UpstreamTLS); err == nil {
			err = checkFiles(c.UpstreamTLS)
		}
	case len(c.Flows) == 0 && !c.MayBeEmpty:
		err = strict.Errorf("upstream", "is missing: give the cloud service's URL, such as http://127.0.0.1:9000")
	case c.UpstreamTLS != UpstreamTLS{} || c.UpstreamHost != "":
		err = strict.Errorf("upstream", "is missing, and the upstream_tls and upstream_host beside it apply only to it")
	}
	return shared, err
}

func checkFiles(t UpstreamTLS) error {
	_, err := t.Config()
	return strict.At("upstream_tls", err)
}

func checkListen(address string) error {
	_, port, err := net.SplitHostPort(address)
	if _, badPort := strconv.ParseUint(port, 10, 16); address != "" && (err != nil || badPort != nil) {
		return fmt.Errorf("%q is not an address such as 127.0.0.1:8080, or :8080 for all interfaces", address)
	}
	return nil
}

// address checks an upstream, or returns the shared one if urls is empty.
func (c *compiler) address(urls URLs, host string, secure UpstreamTLS) (a upstream.Address, err error) {
	a = c.upstream
	if len(urls) > 0 {
		if a, err = upstream.Parse(urls...); err != nil {
			if i := slices.IndexFunc(urls, malformed); i >= 0 && len(urls) > 1 {
				return a, strict.At(fmt.Sprintf("upstream[%d]", i), err)
			}
			return a, strict.At("upstream", err)
		}
	}
	a.Host, a.TLS = cmp.Or(host, a.Host), cmp.Or(secure, a.TLS)
	switch {
	case a.Hosts == "":
		return a, strict.Errorf("upstream", "is missing: give one here, or at the top of the file")
	case slices.ContainsFunc(strings.Split(a.Hosts, ","), func(host string) bool { return loopback(host) == loopback(c.listen) }):
		return a, strict.Errorf("upstream", "is the address that the proxy itself listens on")
	case !httpguts.ValidHostHeader(host):
		return a, strict.Errorf("upstream_host", "%q is not a host name", host)
	case a.TLS != UpstreamTLS{} && !a.Secure():
		return a, strict.Errorf("upstream_tls", "needs an upstream that begins with https:// or grpcs://")
	}
	return a, nil
}

func malformed(url string) bool {
	_, err := upstream.Parse(url)
	return err != nil
}

// loopback spells all names of this machine alike.
func loopback(hostPort string) string {
	host, port, _ := net.SplitHostPort(hostPort)
	if host == "" || host == "localhost" || host == "0.0.0.0" || host == "::" {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port)
}

// shelfURL also fits a mistyped one, which must not become a folder named after its password.
var shelfURL = regexp.MustCompile(`(?i)://|^rediss?(\+\w+)?:`)

var validID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// compileNew is compileFlow for a flow that has not been stored, and so may name files.
func (c *compiler) compileNew(f Flow, tables *tableReader) (_ *compiled, err error) {
	var notes presetNotes
	if f.Preset != "" {
		address, err := c.address(f.Upstream, f.UpstreamHost, f.UpstreamTLS)
		if err != nil {
			return nil, err
		}
		if f, notes, err = applyPreset(f, address.GRPC()); err != nil {
			return nil, strict.At("preset", err)
		}
	}
	if f, err = f.withFiles(tables.fill); err != nil {
		return nil, err
	}
	out, err := c.compileFlow(f, notes)
	if err != nil {
		return nil, err
	}
	return out, checkFiles(f.UpstreamTLS)
}

// preview compiles a flow that will send nothing, and so needs no upstream.
func (c compiler) preview(f Flow, dir string) (*strategy.Strategy, strategy.Dice, error) {
	if c.upstream.Hosts == "" {
		c.upstream, _ = upstream.Parse("http://upstream")
	}
	out, err := c.compileNew(f, &tableReader{dir: dir})
	if err != nil {
		return nil, strategy.Dice{}, err
	}
	return out.dispatch.Strategy, strategy.NewDice(f.seed(), f.ID), nil
}

func (c *compiler) compileFlow(f Flow, notes presetNotes) (_ *compiled, err error) {
	if !validID.MatchString(f.ID) {
		return nil, strict.Errorf("id", "must be 1 to 64 letters, digits, dots, dashes and underscores, beginning with a letter or digit")
	}
	out := &compiled{Flow: f, given: f, preset: notes}
	out.Reply = f.Reply.orDefault()
	if out.address, err = c.address(f.Upstream, f.UpstreamHost, f.UpstreamTLS); err != nil {
		return nil, err
	}
	s, err := strategy.Compile(f.Strategy, int(c.limits.Expression))
	if err != nil {
		return nil, strict.At("strategy", err)
	}
	if s.UsesDevices() || c.journal.Devices || out.needsDevice() { // otherwise the header is none of the shelf's business
		out.Device = cmp.Or(f.Device, sorter.Field{Header: "X-Device-Id"})
	}
	err = cmp.Or(
		out.compileSorting(),
		strict.At("round", f.Round.Check(s)),
		strict.At("limits", out.Limits.fill(c.limits.Quotas)),
		out.compileReply(),
	)
	if err == nil && !(f.MaxRate == 0 || f.MaxRate >= 1e-6 && f.MaxRate <= 1e9) {
		err = strict.Errorf("max_rate", "must be a positive number of messages a second, not %v", f.MaxRate)
	}
	out.dispatch = dispatcher.Config{
		Strategy: s, Round: f.Round, Seed: f.seed(), Order: orders[f.Order.orDefault()],
		MaxRate: f.MaxRate, MaxAttempts: f.MaxAttempts, NoResends: f.Preset != "", MaxBytes: int64(out.Limits.ShelvedBytes),
		Slots: out.Limits.Connections, Repeats: cmp.Or(out.Limits.Repeats, 8*min(out.Limits.Connections, 1<<24)),
	}
	return out, err
}

// needsDevice reports whether a setting other than the strategy depends on who sent a message.
func (f *compiled) needsDevice() bool {
	return f.Reply == Ack && f.Order.orDefault() == BySender || f.Key.Body || f.ResendPause > 0
}

func (f *compiled) compileSorting() (err error) {
	if f.matcher, err = f.Match.Compile(); err != nil {
		return strict.At("match", err)
	}
	if f.address.GRPC() {
		f.matcher.ForGRPC()
	}
	if f.key, err = cmp.Or(f.Key, sorter.Field{Header: "Idempotency-Key"}).Compile(); err != nil {
		return strict.At("key", err)
	}
	if f.routine, err = sorter.CompilePaths(f.preset.Routine); err != nil {
		return strict.At("routine", err)
	}
	if f.noMaxHold, err = sorter.CompilePaths(f.preset.NoMaxHold); err != nil {
		return strict.At("no_max_hold", err)
	}
	if f.Device.Body {
		return strict.Errorf("device", "cannot be a digest of the body; for a header of that name, write {header: body}")
	}
	f.device, err = f.Device.Compile()
	return strict.At("device", err)
}
