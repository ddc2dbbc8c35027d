package flow

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"regexp"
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
}

// A compiled is a checked Flow with its defaults filled in.
type compiled struct {
	Flow
	given  Flow   // without defaults, but with what its preset filled in
	advice string // its preset's, for a flow that drops messages

	matcher     *sorter.Matcher
	key, device *sorter.Locator
	address     upstream.Address
	dispatch    dispatcher.Config
	dropStatus  int
}

// strategies saves compiling one curve for each of many flows that share it.
type strategies map[string]*strategy.Strategy

func (c Config) compile() (*compiler, []*compiled, error) {
	shared, err := c.compiler()
	if err != nil {
		return nil, nil, c.locate(err)
	}
	flows, ids, known := make([]*compiled, len(c.Flows)), map[string]int{}, strategies{}
	for i, f := range c.Flows {
		if flows[i], err = shared.compileNew(f, c.dir, known); err == nil {
			err = cmp.Or(shared.fits(flows[i]), checkVisible(flows[:i+1], i))
		}
		if first, repeated := ids[f.ID]; repeated {
			err = strict.Errorf("id", "%s is already the id of %s", f.ID, flowKey(first))
		}
		if err != nil {
			return nil, nil, c.locate(strict.At(flowKey(i), err))
		}
		ids[f.ID] = i
	}
	return shared, flows, nil
}

func (c Config) compiler() (_ *compiler, err error) {
	shared := &compiler{listen: cmp.Or(c.Listen, DefaultListen), share: shareFiles(wire.FileLimit())}
	if err := cmp.Or(strict.At("listen", checkListen(c.Listen)), strict.At("admin", checkListen(c.Admin))); err != nil {
		return nil, err
	}
	if admin := cmp.Or(c.Admin, DefaultAdmin); loopback(admin) == loopback(shared.listen) && !strings.HasSuffix(admin, ":0") {
		return nil, strict.Errorf("admin", "is the address that devices connect to, %s; give it another", admin)
	}
	if shelfURL.MatchString(c.Shelf) {
		if shared.redis, err = redis.ParseURL(c.Shelf); err != nil {
			return nil, strict.At("shelf", err)
		}
	}
	if shared.limits, err = c.Limits.withDefaults(shared.share); err != nil {
		return nil, strict.At("limits", err)
	}
	if len(c.Flows) > shared.limits.Flows {
		return nil, strict.Errorf("flows", "there are %d, and limits.flows is %d", len(c.Flows), shared.limits.Flows)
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
func (c *compiler) compileNew(f Flow, dir string, known strategies) (_ *compiled, err error) {
	if f.Strategy, err = ReadFiles(f.Strategy, dir); err != nil {
		return nil, strict.At("strategy", err)
	}
	var advice string
	if f.Preset != "" {
		address, err := c.address(f.Upstream, f.UpstreamHost, f.UpstreamTLS)
		if err != nil {
			return nil, err
		}
		if f, advice, err = applyPreset(f, address.GRPC()); err != nil {
			return nil, strict.At("preset", err)
		}
	}
	out, err := c.compileFlow(f, known)
	if err != nil {
		return nil, err
	}
	out.advice = advice
	return out, checkFiles(f.UpstreamTLS)
}

func (c *compiler) compileFlow(f Flow, known strategies) (_ *compiled, err error) {
	if !validID.MatchString(f.ID) {
		return nil, strict.Errorf("id", "must be 1 to 64 letters, digits, dots, dashes and underscores, beginning with a letter or digit")
	}
	out := &compiled{Flow: f, given: f}
	out.Reply = f.Reply.orDefault()
	if out.address, err = c.address(f.Upstream, f.UpstreamHost, f.UpstreamTLS); err != nil {
		return nil, err
	}
	s, err := known.compile(f.Strategy, c.limits.Expression)
	if err != nil {
		return nil, strict.At("strategy", err)
	}
	if s.UsesDevices() { // otherwise the header is none of the shelf's business
		out.Device = cmp.Or(f.Device, sorter.Field{Header: "X-Device-Id"})
	}
	err = cmp.Or(
		out.compileSorting(),
		strict.At("round", f.Round.Check(s)),
		strict.At("limits", out.Limits.fill(c.limits.Quotas)),
		out.checkReply(),
	)
	if err == nil && !(f.MaxRate == 0 || f.MaxRate >= 1e-6 && f.MaxRate <= 1e9) {
		err = strict.Errorf("max_rate", "must be a positive number of messages a second, not %v", f.MaxRate)
	}
	out.dispatch = dispatcher.Config{
		Strategy: s, Round: f.Round, Seed: f.seed(),
		MaxRate: f.MaxRate, MaxAttempts: f.MaxAttempts,
		Slots: out.Limits.Connections, Repeats: cmp.Or(out.Limits.Repeats, 8*min(out.Limits.Connections, 1<<24)),
	}
	return out, err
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
	f.device, err = f.Device.Compile()
	return strict.At("device", err)
}

func (known strategies) compile(spec strategy.Spec, limit Size) (s *strategy.Strategy, err error) {
	s = known[specKey(spec)]
	if s == nil {
		if s, err = strategy.Compile(spec, int(limit)); err == nil {
			known[specKey(spec)] = s
		}
	}
	return s, err
}

// specKey is empty for a spec that JSON refuses, which does not compile either.
func specKey(spec strategy.Spec) string {
	key, _ := json.Marshal(spec)
	return string(key)
}

func (f *compiled) checkReply() error {
	switch {
	case f.Reply != Hold && f.Reply != Ack:
		return strict.Errorf("reply", "must be hold or ack, not %q", f.Reply)
	case f.MaxAttempts < 0:
		return strict.Errorf("max_attempts", "must be 1 or more, not %d", f.MaxAttempts)
	case f.Reply == Hold && f.MaxAttempts > 0:
		return strict.Errorf("max_attempts", "needs `reply: ack`: a held request is never retried")
	case f.Reply == Ack && f.DropReply != "":
		return strict.Errorf("drop_reply", "needs `reply: hold`: with ack, the device has had its answer before the drop")
	case f.MaxHold < 0 || f.Reply == Ack && f.MaxHold > 0:
		return strict.Errorf("max_hold", "must be positive, and needs `reply: hold`")
	}
	return strict.At("drop_reply", f.readDropReply())
}

func (f *compiled) readDropReply() error {
	switch {
	case strings.EqualFold(f.DropReply, "reset"):
		f.dropStatus = sorter.Reset
	case f.address.GRPC():
		code, known := upstream.ParseCode(cmp.Or(f.DropReply, upstream.Aborted.String()))
		if !known {
			return fmt.Errorf("must be a gRPC code such as ABORTED, or reset, not %q", f.DropReply)
		}
		f.dropStatus = int(code)
	default:
		f.dropStatus, _ = strconv.Atoi(cmp.Or(f.DropReply, "503"))
		if f.dropStatus < 200 || f.dropStatus > 599 {
			return fmt.Errorf("must be a status from 200 to 599, or reset, not %q", f.DropReply)
		}
	}
	return nil
}

// fits checks that this process can hold the requests that a round or batch waits for.
func (c *compiler) fits(f *compiled) error {
	key, needed := "round.messages", f.Round.Messages
	if s := f.dispatch.Strategy; !s.Scheduled() && (needed == 0 || s.LargestBatch() < needed) {
		key, needed = "strategy.batches", s.LargestBatch()
	}
	switch {
	case f.Reply != Hold:
	case needed > c.share.held && !f.address.GRPC():
		return strict.Errorf(key, "%d requests cannot be held at once, because the limit on open files allows %d; raise it (ulimit -n), or use `reply: ack`", needed, c.share.held)
	case needed > f.Limits.Held:
		return strict.Errorf(key, "%d requests cannot be held at once, because limits.held is %d", needed, f.Limits.Held)
	}
	return nil
}

// checkVisible checks that no earlier flow wholly hides flows[i], and that it hides no later one.
func checkVisible(flows []*compiled, i int) error {
	for j, other := range flows {
		switch {
		case j < i && other.matcher.Hides(flows[i].matcher):
			return strict.Errorf("match", "flow %s comes first and takes all these requests (%v); put the narrower flow first", other.ID, other.matcher)
		case j > i && flows[i].matcher.Hides(other.matcher):
			return strict.Errorf("match", "this would take all the requests of flow %s, which comes later", other.ID)
		}
	}
	return nil
}
