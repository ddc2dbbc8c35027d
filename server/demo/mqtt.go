package demo

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/shelf/memory"
	"github.com/simdc/deviceflow/sorter"
	"github.com/simdc/deviceflow/strategy"
)

const (
	// gateways is how many connections the devices share. A broker with default settings takes about a thousand.
	gateways = 100
	// brokerPatience bounds each wait for the broker.
	brokerPatience = 10 * time.Second
	// lastArrivalWait is how long the subscriber may be silent after the last message has left the proxy.
	lastArrivalWait = 2 * time.Second
	pollInterval    = 10 * time.Millisecond
)

// An mqttDemo is one run of [RunMQTT].
type mqttDemo struct {
	Options
	broker *url.URL
	// name begins the run's topics and client ids, so that it meets nobody else's.
	name  string
	proxy *flow.Proxy

	mu       sync.Mutex
	arrivals []time.Time
}

// RunMQTT has devices publish an update each, through a proxy, to a broker. It compares what a subscriber gets with the plan.
// The broker's URL begins with mqtt or mqtts, and may have a user and a password.
func RunMQTT(ctx context.Context, o Options, broker *url.URL) (_ *Result, err error) {
	d := &mqttDemo{Options: o, broker: broker, name: "deviceflow-demo-" + strings.ToLower(rand.Text()[:4])}
	config := flow.Config{
		Upstream: flow.URLs{broker.Scheme + "://" + broker.Host},
		Listen:   "127.0.0.1:0",
		Limits:   flow.Limits{Quotas: flow.Quotas{Held: o.Devices + gateways}},
		Flows: []flow.Flow{{
			ID:       o.Flow.ID,
			Match:    sorter.Match{Topic: d.topic("+")},
			Round:    strategy.Round{Manual: true},
			Strategy: o.Flow.Strategy,
			Seed:     o.Flow.Seed,
		}},
	}
	compiled, dice, err := config.Strategy(0)
	if err != nil {
		return nil, err
	}
	subscriber, err := d.subscribe()
	if err != nil {
		return nil, err
	}
	defer subscriber.Disconnect(0)
	address, stop, err := d.startProxy(ctx, config)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stop()) }()

	began := time.Now()
	if err := d.publish(ctx, address); err != nil {
		return nil, err
	}
	closed := time.Now()
	arrivals, err := d.release(ctx)
	if err != nil {
		return nil, err
	}
	result := compare(compiled, dice, o.Devices, closed, arrivals)
	result.AcceptSeconds = closed.Sub(began).Seconds()
	return result, nil
}

func (d *mqttDemo) topic(device string) string { return d.name + "/" + device + "/update" }

// connect signs a client in at an address, which is the broker's or the proxy's.
func (d *mqttDemo) connect(address, role string) (paho.Client, error) {
	options := paho.NewClientOptions().AddBroker(address).SetClientID(d.name + role).SetProtocolVersion(4)
	password, _ := d.broker.User.Password()
	options.SetUsername(d.broker.User.Username()).SetPassword(password).SetAutoReconnect(false).SetConnectTimeout(brokerPatience)
	client := paho.NewClient(options)
	if err := await(client.Connect()); err != nil {
		return nil, fmt.Errorf("connect to the broker at %s: %w", d.broker.Host, err)
	}
	return client, nil
}

func await(token paho.Token) error {
	if !token.WaitTimeout(brokerPatience) {
		return fmt.Errorf("no answer in %v", brokerPatience)
	}
	return token.Error()
}

// subscribe connects straight to the broker, and notes when each update arrives.
func (d *mqttDemo) subscribe() (paho.Client, error) {
	defaultPort := "1883"
	if d.broker.Scheme == "mqtts" {
		defaultPort = "8883"
	}
	client, err := d.connect(d.broker.Scheme+"://"+net.JoinHostPort(d.broker.Hostname(), cmp.Or(d.broker.Port(), defaultPort)), "s")
	if err != nil {
		return nil, err
	}
	err = await(client.Subscribe(d.topic("+"), 0, func(paho.Client, paho.Message) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.arrivals = append(d.arrivals, time.Now())
	}))
	if err != nil {
		client.Disconnect(0)
		return nil, fmt.Errorf("subscribe to %s: %w", d.topic("+"), err)
	}
	return client, nil
}

// startProxy returns the address of a new proxy, and the function that stops it.
func (d *mqttDemo) startProxy(ctx context.Context, config flow.Config) (address string, stop func() error, err error) {
	if d.proxy, err = flow.Open(ctx, config, flow.Options{Store: memory.New(), Log: slog.New(slog.DiscardHandler)}); err != nil {
		return "", nil, err
	}
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return "", nil, errors.Join(err, d.proxy.Close())
	}
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() { d.proxy.Serve(ctx, listener) })
	return "mqtt://" + listener.Addr().String(), func() error {
		cancel()
		serving.Wait()
		return d.proxy.Close()
	}, nil
}

// publish has each gateway publish its devices' updates and disconnect. It returns when the proxy holds them all.
func (d *mqttDemo) publish(ctx context.Context, address string) error {
	for gateway := range min(gateways, d.Devices) {
		client, err := d.connect(address, fmt.Sprint(gateway))
		if err != nil {
			return err
		}
		for device := gateway; device < d.Devices && err == nil && ctx.Err() == nil; device += gateways {
			update := fmt.Sprintf(`{"device": %d, "weights": [0.12, -0.5, 0.33]}`, device)
			err = await(client.Publish(d.topic(fmt.Sprint(device)), 0, false, update))
		}
		client.Disconnect(uint(brokerPatience.Milliseconds()))
		if err := errors.Join(err, ctx.Err()); err != nil {
			return fmt.Errorf("publish: %w", err)
		}
	}
	patience, cancel := context.WithTimeoutCause(ctx, brokerPatience, errors.New("the proxy has not got all the updates"))
	defer cancel()
	_, err := d.watch(patience, "publishing", func(s flow.Status) uint64 { return s.Received })
	return err
}

// release closes the round, and returns the times at which its updates reach the subscriber.
func (d *mqttDemo) release(ctx context.Context) ([]time.Time, error) {
	if err := d.proxy.Do(ctx, d.Flow.ID, flow.CloseRound); err != nil {
		return nil, err
	}
	status, err := d.watch(ctx, "releasing", func(s flow.Status) uint64 { return s.Received - s.Shelved - s.InFlight })
	if err != nil {
		return nil, err
	}
	arrivals := d.arrived()
	for heard := time.Now(); uint64(len(arrivals)) < status.Delivered && time.Since(heard) < lastArrivalWait; {
		time.Sleep(pollInterval)
		if now := d.arrived(); len(now) > len(arrivals) {
			arrivals, heard = now, time.Now()
		}
	}
	if missing := uint64(d.Devices-len(arrivals)) - status.Dropped; missing > 0 {
		return nil, fmt.Errorf("%d of the %d updates did not reach the subscriber; "+
			"the broker may limit its clients, or not allow the topic %s", missing, d.Devices, d.topic("+"))
	}
	return arrivals, nil
}

func (d *mqttDemo) arrived() []time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.arrivals
}

// watch reports the progress of a stage until it has dealt with every device.
func (d *mqttDemo) watch(ctx context.Context, stage string, done func(flow.Status) uint64) (flow.Status, error) {
	for {
		status, err := d.proxy.Flow(ctx, d.Flow.ID)
		if err != nil || done(status) >= uint64(d.Devices) {
			return status, err
		}
		d.Progress(stage, int(done(status)))
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return status, context.Cause(ctx)
		}
	}
}
