package flow

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/flow/cluster"
	"github.com/simdc/deviceflow/flow/config"
	"github.com/simdc/deviceflow/internal/recording"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter"
	"github.com/simdc/deviceflow/sorter/gate"
	"github.com/simdc/deviceflow/strategy"
)

// Options are the settings of a Proxy that do not belong in a file.
type Options struct {
	// Log defaults to slog.Default().
	Log *slog.Logger
	// Store, if set, is used in place of Config.Shelf, and is closed with the proxy.
	Store shelf.Store
	// Fresh starts the rounds and counts of the Config's flows again. Their shelves must be empty.
	Fresh bool
	// BeforeStart, if set, is called once all is checked and nothing in the store has been changed. It is the
	// place for the caller's own steps that can fail, such as opening a listener. Its error ends Open.
	BeforeStart func(context.Context, shelf.Store) error
	// IDSalt is mixed into the X-Deviceflow-Id of acknowledged messages that have keys. It changes no draw.
	IDSalt string
	// Observe, if set, is told of each attempt or drop in any flow. It must return at once, and not keep its argument.
	Observe func(*dispatcher.Result)
	// ProfileOf, if set, gives dispatchers the profile of a device, in place of Config.Profiles.
	ProfileOf func(device []byte) *strategy.Profile
}

// A Proxy is a set of running flows. Its methods are safe for concurrent use.
type Proxy struct {
	*services
	catalog    *catalog
	supervisor *supervisor

	// A proxy ends in two steps. First stopDispatching ends services.running. Then, once the dispatchers have
	// stored their last fates and the lease is given up, closeLifetime ends lifetime.
	stopDispatching context.CancelFunc
	lifetime        context.Context
	closeLifetime   context.CancelFunc
	// membership runs until the proxy has left the cluster.
	membership sync.WaitGroup
}

// services are what all the parts of a proxy work with. Open sets them, and they do not change afterwards.
type services struct {
	log     *slog.Logger
	store   shelf.Store
	node    *cluster.Node
	peers   *peers
	sorter  *sorter.Sorter
	pools   *pools
	metrics *metrics
	// scheduler runs the dispatchers, and their deliveries.
	scheduler *dispatcher.Scheduler
	// journal is nil if the Config names none.
	journal *journal.Writer
	// recording is nil unless the Config asks for one.
	recording *recording.Writer
	// descriptors counts the sockets and files that devices, upstreams and large bodies take.
	descriptors *wire.Budget
	// idSalt, observe and profileOf are from the Options.
	idSalt    string
	observe   func(*dispatcher.Result)
	profileOf func(device []byte) *strategy.Profile
	// running ends when the proxy is to stop releasing messages.
	running context.Context
}

// Open checks a Config, opens its shelf and starts dispatching what the shelf holds. Close the proxy.
func Open(ctx context.Context, cfg Config, o Options) (*Proxy, error) {
	compiler, flows, err := config.Compile(cfg)
	if err != nil {
		return nil, err
	}
	s := &services{log: cmp.Or(o.Log, slog.Default()), store: o.Store, metrics: newMetrics()}
	s.idSalt, s.observe, s.profileOf = o.IDSalt, o.Observe, o.ProfileOf
	if s.journal, err = openJournal(cfg.Journal, s.log); err != nil {
		return nil, cfg.Locate(strict.At("journal", err))
	}
	if s.recording, err = beginRecording(cfg.Record, s.log); err != nil {
		return nil, errors.Join(strict.At("record", err), s.journal.Close())
	}
	if s.store == nil {
		if s.store, err = openStore(ctx, cfg.Shelf, compiler.Redis, s.log); err != nil {
			return nil, errors.Join(err, s.journal.Close(), s.recording.Close())
		}
	}
	s.scheduler = dispatcher.NewScheduler()
	p := newProxy(ctx, s, compiler, cfg.Forwarded)
	if err := p.start(ctx, flows, o); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	p.warnOfIdleSettings()
	return p, nil
}

// openJournal returns nil if the settings name no file.
func openJournal(settings Journal, log *slog.Logger) (*journal.Writer, error) {
	if settings.File == "" {
		return nil, nil
	}
	failed := func(err error) { log.Error("the journal is missing lines; messages are not affected", "error", err) }
	return journal.Continue(settings.File, journal.Options{Devices: settings.Devices, Failed: failed})
}

// newProxy makes and connects the parts of a proxy. It completes s, whose store and journal are open.
func newProxy(ctx context.Context, s *services, compiler *config.Compiler, forwarded bool) *Proxy {
	p := &Proxy{services: s}
	p.lifetime, p.closeLifetime = context.WithCancel(context.WithoutCancel(ctx))
	s.running, p.stopDispatching = context.WithCancel(p.lifetime)

	s.descriptors = wire.NewBudget(compiler.Descriptors.Budget, compiler.Descriptors.Reserve)
	s.pools = newPools(s.descriptors)
	// After a lapse, other replicas may have abandoned this one's tickets, or the store may have lost them.
	// No verdict would ever come for their requests.
	rejectHeld := func() { s.sorter.Reject(nil) }
	s.node = cluster.NewNode(s.store, s.log, rejectHeld)
	s.sorter = p.newSorter(compiler, forwarded)

	p.catalog = newCatalog(s, compiler)
	p.supervisor = newSupervisor(s, p.catalog, time.Duration(compiler.Limits.StopTimeout))
	s.peers = newPeers(p.lifetime, s, p.catalog, p.supervisor)
	return p
}

func (p *Proxy) newSorter(compiler *config.Compiler, forwarded bool) *sorter.Sorter {
	limits := compiler.Limits
	o := sorter.Options{
		Replica:         p.node.Self(),
		HasPeers:        func() bool { return len(p.node.Others()) > 0 },
		Log:             p.log,
		Recording:       p.recording,
		Forwarded:       forwarded,
		Device:          compiler.Device,
		MaxBody:         int64(limits.Body),
		MaxHead:         int(limits.Headers),
		ReadTimeout:     time.Duration(limits.ReadTimeout),
		IdleTimeout:     time.Duration(limits.IdleTimeout),
		UpstreamTimeout: time.Duration(limits.UpstreamTimeout),
		Files:           p.descriptors,
		MaxSpooled:      int64(limits.ShelvedBytes),
		MaxStream:       int64(limits.StreamBuffer),
		MaxBuffered:     int64(limits.Buffers),
		Displaced:       func(ticket shelf.Origin) { p.peers.resolve(ticket, gate.Supersede, func(gate.Result) {}) },
		Refused:         p.metrics.countRefusal,
	}
	if compiler.Fleet != nil {
		o.Network = compiler.Fleet
	}
	if compiler.TLS != nil {
		// Each handshake asks for the settings, since a reload may have brought a new certificate.
		latest := func(*tls.ClientHelloInfo) (*tls.Config, error) { return p.catalog.compiler().TLS, nil }
		o.TLS = &tls.Config{GetConfigForClient: latest}
	}
	return sorter.New(o)
}

// Serve serves devices on l until ctx ends, and closes l. It then stops releasing messages, answers
// held requests with 503, and gives other requests the stop time-out to finish. Call it once.
func (p *Proxy) Serve(ctx context.Context, l net.Listener) {
	cancelStop := context.AfterFunc(ctx, p.stopDispatching)
	defer cancelStop()

	var watching sync.WaitGroup
	defer watching.Wait()
	watch := newUnshapedWatch(p.services, p.catalog)
	watching.Go(func() { watch.run(ctx) })
	watching.Go(func() { p.watchTables(ctx) })

	p.sorter.Serve(ctx, l, time.Duration(p.catalog.compiler().Limits.StopTimeout))
}

// Close waits for deliveries under way, stores their fates, and closes the shelf.
// Call it after Serve has returned.
func (p *Proxy) Close() error {
	p.stopDispatching()
	p.membership.Wait()
	p.closeLifetime()
	p.peers.wait()
	dispatchErr := p.supervisor.close()
	p.pools.close()
	return errors.Join(dispatchErr, p.store.Close(), p.journal.Close(), p.recording.Close())
}

// Ready says why the proxy cannot take messages now, or returns nil.
func (p *Proxy) Ready() error {
	if p.running.Err() != nil {
		return ErrStopping
	}
	return checkStore(p.store, p.catalog.snapshot().flows)
}

// Cluster returns the proxy's node, for work besides flows that the replicas divide between them.
// It is good until the proxy is closed.
func (p *Proxy) Cluster() *cluster.Node { return p.node }
