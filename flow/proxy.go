package flow

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/flow/cluster/rpc"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter"
)

// Options are the settings of a Proxy that do not belong in a file.
type Options struct {
	Log   *slog.Logger // default: slog.Default()
	Store shelf.Store  // used in place of Config.Shelf, and closed with the proxy
	// Fresh starts the rounds and counts of the Config's flows again. Their shelves must be empty.
	Fresh bool
	// BeforeStart, if set, is called once all is checked and nothing in the store has been changed. It is the
	// place for the caller's own steps that can fail, such as opening a listener. Its error ends Open.
	BeforeStart func(context.Context, shelf.Store) error
	// IDSalt is mixed into the X-Deviceflow-Id of acknowledged messages that have keys. It changes no draw.
	IDSalt string
}

// A Proxy is a set of running flows. Its methods are safe for concurrent use.
type Proxy struct {
	*compiler        // as it was at the start; see latest
	started   Config // without its flows
	loaded    atomic.Pointer[compiler]

	log     *slog.Logger
	store   shelf.Store
	holder  shelf.ReplicaID
	idSalt  string
	sorter  *sorter.Sorter
	files   *wire.Budget
	metrics *metrics
	journal *journal.Writer // may be nil
	waker   *dispatcher.Waker
	resting atomic.Int64 // shared by the dispatchers

	mail  *rpc.Endpoint[question, answer]
	lease lease

	changing sync.Mutex // held to change the catalog, or who dispatches what
	catalog  atomic.Pointer[catalog]

	pools *pools

	running     context.Context // ends when dispatching is to stop
	stop        context.CancelFunc
	dispatchers sync.WaitGroup
	left        chan struct{}         // closed once the lease has been given up
	lastError   atomic.Pointer[error] // of a dispatcher that could not stop cleanly

	open       context.Context // ends when the proxy closes
	shut       context.CancelFunc
	background sync.WaitGroup
}

// Open checks config, opens its shelf and starts dispatching what the shelf holds. Close the proxy.
func Open(ctx context.Context, config Config, o Options) (*Proxy, error) {
	shared, flows, err := config.compile()
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		compiler: shared,
		log:      cmp.Or(o.Log, slog.Default()),
		store:    o.Store,
		idSalt:   o.IDSalt,
		holder:   shelf.ReplicaID(rand.Uint64() | 1),
		files:    wire.NewBudget(shared.share.budget, shared.share.reserve),
		metrics:  newMetrics(),
		started:  config,
	}
	p.pools, p.started.Flows, p.started.source = newPools(p.files), nil, nil
	if config.Journal.File != "" {
		failed := func(err error) { p.log.Error("the journal is missing lines; messages are not affected", "error", err) }
		options := journal.Options{Devices: config.Journal.Devices, Failed: failed}
		p.journal, err = journal.Continue(config.Journal.File, options)
		if err != nil {
			return nil, config.locate(strict.At("journal", err))
		}
	}
	if p.store == nil {
		if err := p.openStore(ctx, config); err != nil {
			return nil, errors.Join(err, p.journal.Close())
		}
	}
	p.open, p.shut = context.WithCancel(context.WithoutCancel(ctx))
	p.running, p.stop = context.WithCancel(p.open)
	p.catalog.Store(&catalog{stored: map[string][]byte{}})
	p.sorter, p.waker, p.mail = p.newSorter(config.Forwarded), dispatcher.NewWaker(), rpc.New(p.store, p.holder, p.handle)
	p.load(shared)
	if err := p.start(ctx, flows, o); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *Proxy) newSorter(forwarded bool) *sorter.Sorter {
	o := sorter.Options{
		Replica:         p.holder,
		Log:             p.log,
		Forwarded:       forwarded,
		MaxBody:         int64(p.limits.Body),
		MaxHead:         int(p.limits.Headers),
		ReadTimeout:     time.Duration(p.limits.ReadTimeout),
		IdleTimeout:     time.Duration(p.limits.IdleTimeout),
		UpstreamTimeout: time.Duration(p.limits.UpstreamTimeout),
		Files:           p.files,
		MaxSpooled:      int64(p.limits.ShelvedBytes),
		Displaced:       func(o shelf.Origin) { p.judge(o, sorter.Supersede, func(sorter.Result) {}) },
		Refused:         p.metrics.refuse,
	}
	if p.tls != nil {
		o.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return p.latest().tls, nil }}
	}
	return sorter.New(o)
}

// Serve serves devices on l until ctx ends, and closes l. It then stops releasing messages, answers
// held requests with 503, and gives other requests the stop time-out to finish. Call it once.
func (p *Proxy) Serve(ctx context.Context, l net.Listener) {
	defer context.AfterFunc(ctx, p.stop)()
	var watching sync.WaitGroup
	defer watching.Wait()
	watch := newUnshapedWatch(p)
	watching.Go(func() { watch.run(ctx) })
	p.sorter.Serve(ctx, l, time.Duration(p.limits.StopTimeout))
}

// Close waits for deliveries under way, stores their fates, and closes the shelf.
// Call it after Serve has returned.
func (p *Proxy) Close() error {
	p.stop()
	if p.left != nil {
		<-p.left
	}
	p.shut()
	p.background.Wait()
	p.waker.Close()
	p.pools.close()
	err := errors.Join(p.store.Close(), p.journal.Close())
	if last := p.lastError.Load(); last != nil {
		return errors.Join(*last, err)
	}
	return err
}

// Ready says why the proxy cannot take messages now, or returns nil.
func (p *Proxy) Ready() error {
	if p.running.Err() != nil {
		return ErrStopping
	}
	return p.checkStore()
}
