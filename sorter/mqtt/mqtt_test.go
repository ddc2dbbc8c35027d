package mqtt

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/mqttrig"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/memory"
	"github.com/simdc/deviceflow/sorter/gate"
	"github.com/simdc/deviceflow/sorter/match"
	"github.com/simdc/deviceflow/sorter/pump"
	"github.com/simdc/deviceflow/sorter/relay"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A script is a transport that receives what a test sends to it, and keeps what is written.
type script struct {
	input  chan []byte
	closed chan struct{}
	once   sync.Once

	mu      sync.Mutex
	written []byte
}

func newScript() *script { return &script{input: make(chan []byte), closed: make(chan struct{})} }

// send delivers data in reads of at most size bytes, and waits until the connection has done all that follows from it.
func (s *script) send(data []byte, size int) {
	for part := range slices.Chunk(bytes.Clone(data), size) {
		select {
		case s.input <- part:
		case <-s.closed:
		case <-time.After(time.Millisecond): // the connection is not reading
		}
	}
	synctest.Wait()
}

func (s *script) Receive() ([]byte, error) {
	select {
	case data := <-s.input:
		return data, nil
	case <-s.closed:
		return nil, io.EOF
	}
}

func (s *script) Write(p []byte) (int, error) {
	if isClosed(s.closed) {
		return 0, net.ErrClosed
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.written = append(s.written, p...)
	return len(p), nil
}

func (s *script) Abort() { s.once.Do(func() { close(s.closed) }) }

func (s *script) Close() error {
	s.Abort()
	return nil
}

// take returns what has been written since the last call.
func (s *script) take() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	written := s.written
	s.written = nil
	return string(written)
}

// A bridge is one connection between two scripts. Its flow holds the publishes to held/#, until the test gives their verdicts.
type bridge struct {
	t              *testing.T
	relay          *relay.Relay
	server         *Server
	flow           gate.Flow
	device, broker *script
	// judged is how many tickets have had their verdicts.
	judged uint64
}

func newRelay(t testing.TB, flow *gate.Flow) *relay.Relay {
	r := relay.New(relay.Options{
		Log: slog.New(slog.DiscardHandler), MaxBody: 1 << 20, MaxStream: 1 << 20, MaxBuffered: 1 << 30,
		ReadTimeout: time.Minute, UpstreamTimeout: time.Minute,
	})
	store := memory.New()
	t.Cleanup(func() { _ = store.Close() })
	appender := expect.Must(shelf.NewAppender(t.Context(), expect.Must(store.Shelf(t.Context(), "f")), 1<<30))
	matcher := expect.Must(match.Match{Topic: "held/#"}.Compile())
	matcher.ForMessages(match.MQTT)
	route := gate.Route{Flow: flow, Appender: appender, MaxHeld: 1 << 20}
	r.Pump.SetRoutes([]*pump.Route{{Rule: pump.Rule{Matcher: matcher}, Gate: route, MaxHeldBytes: 1 << 30}})
	return r
}

// inBridge runs a test on a connection that the broker has accepted, and checks that the connection leaves nothing behind.
func inBridge(t *testing.T, signIn mqttrig.SignIn, test func(*bridge)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b := &bridge{t: t, device: newScript(), broker: newScript()}
		b.relay = newRelay(t, &b.flow)
		b.server = NewServer(b.relay)
		var serving sync.WaitGroup
		serving.Go(func() { b.server.Bridge(b.device, b.broker, pump.Origin{Carrier: match.MQTT}) })
		connack := "\x20\x02\x00\x00"
		if signIn.Version == 5 {
			connack = "\x20\x06\x00\x00\x03\x22\x00\x0a"
		}
		b.device.send(signIn.Encode(), 3)
		b.broker.send([]byte(connack), 3)
		b.want(b.broker, string(signIn.Encode()))
		b.want(b.device, connack)

		test(b)

		b.device.Abort()
		b.broker.Abort()
		serving.Wait()
		b.relay.Gate.Stop()
		synctest.Wait()
		if counts := b.relay.Pump.Counts(); counts.Buffered != 0 || counts.Stalled != 0 || b.flow.Requests() != 0 || b.flow.Bytes() != 0 {
			t.Errorf("left behind: %+v, and %d held messages of %d bytes", counts, b.flow.Requests(), b.flow.Bytes())
		}
	})
}

func (b *bridge) want(s *script, written string) {
	b.t.Helper()
	if got := s.take(); got != written {
		b.t.Errorf("written:\n got %.300q\nwant %.300q", got, written)
	}
}

// judge gives the next ticket its verdict.
func (b *bridge) judge(verdict gate.Verdict) {
	b.judged++
	b.relay.Gate.Resolve(b.judged, verdict, func(gate.Result) {})
	synctest.Wait()
}

func TestAnswersThatAreMadeUpWaitForTheEndOfTheBrokersPacket(t *testing.T) {
	inBridge(t, mqttrig.SignIn{}, func(b *bridge) {
		b.device.send(mqttrig.Publish{Topic: "held", QoS: 1, ID: 7}.Encode(4), 100)
		model := mqttrig.Publish{Topic: "model", Payload: string(make([]byte, 500))}.Encode(4)
		b.broker.send(model[:100], 100)
		b.judge(gate.Drop)
		b.want(b.device, string(model[:100]))
		b.broker.send(model[100:], 100)
		b.want(b.device, string(model[100:])+"\x40\x02\x00\x07")
	})
}

func TestTheBrokerIsPingedOnlyForADeviceThatIsAlive(t *testing.T) {
	inBridge(t, mqttrig.SignIn{KeepAlive: 60}, func(b *bridge) {
		time.Sleep(10 * time.Second)
		b.device.send(mqttrig.Publish{Topic: "held"}.Encode(4), 100)
		time.Sleep(21 * time.Second)
		b.want(b.broker, string(pingreq))
		b.broker.send(pingresp, 100)
		b.want(b.device, "")

		time.Sleep(time.Hour)
		b.want(b.broker, "")

		b.device.send([]byte{mqttrig.Disconnect, 0}, 100)
		time.Sleep(61 * time.Second)
		b.want(b.broker, string(bytes.Repeat(pingreq, 3)))
	})
}

func TestADeviceThatIsNotReadGetsAnswersToItsPings(t *testing.T) {
	inBridge(t, mqttrig.SignIn{KeepAlive: 60}, func(b *bridge) {
		b.device.send(mqttrig.Publish{Topic: "held", Payload: string(make([]byte, 1<<20-100))}.Encode(4), 1<<20)
		time.Sleep(31 * time.Second)
		b.want(b.device, string(bytes.Repeat(pingresp, 6)))
		b.want(b.broker, string(pingreq))
	})
}

// A broker closes a client's last connection at its next CONNECT, and reads no more of it.
func TestAConnectWaitsForTheSignOffOfTheLastConnection(t *testing.T) {
	signIn := mqttrig.SignIn{ID: "a"}
	inBridge(t, signIn, func(b *bridge) {
		publish, disconnect := mqttrig.Publish{Topic: "held", QoS: 2, ID: 7}.Encode(4), []byte{mqttrig.Disconnect, 0}
		b.device.send(slices.Concat(publish, disconnect), 100)
		b.judge(gate.Forward)
		b.want(b.broker, string(publish))

		device, broker := newScript(), newScript()
		var serving sync.WaitGroup
		serving.Go(func() { b.server.Bridge(device, broker, pump.Origin{Carrier: match.MQTT}) })
		device.send(signIn.Encode(), 100)
		b.want(broker, "")

		b.broker.send(acknowledgement(typePubrec, 7), 100)
		b.broker.send(acknowledgement(typePubcomp, 7), 100)
		b.want(b.broker, string(acknowledgement(typePubrel, 7))+string(disconnect))
		b.want(broker, "")

		b.broker.Abort()
		synctest.Wait()
		b.want(broker, string(signIn.Encode()))
		device.Abort()
		broker.Abort()
		serving.Wait()
	})
}

func TestAResendCannotOvertakeOneThatHasLostItsPlace(t *testing.T) {
	signIn := mqttrig.SignIn{ID: "a", Persistent: true}
	publish := func(id uint16, again bool) []byte {
		return mqttrig.Publish{Topic: "held", QoS: 1, ID: id, Dup: again}.Encode(4)
	}
	inBridge(t, signIn, func(b *bridge) {
		b.device.send(slices.Concat(publish(1, false), publish(2, false), publish(3, false)), 100)
		// The queue's goroutine is held up while it reports the first message, as it may be on a busy machine.
		goOn := make(chan struct{})
		b.relay.Gate.Resolve(1, gate.Forward, func(gate.Result) { <-goOn })
		synctest.Wait()
		b.broker.send(acknowledgement(typePuback, 1), 100)

		// The third is released before the connection breaks. The second falls due afterwards, and so is abandoned.
		b.relay.Gate.Resolve(3, gate.Forward, func(gate.Result) {})
		b.device.Abort()
		synctest.Wait()
		b.relay.Gate.Resolve(2, gate.Forward, func(gate.Result) {})

		device, broker := newScript(), newScript()
		var serving sync.WaitGroup
		serving.Go(func() { b.server.Bridge(device, broker, pump.Origin{Carrier: match.MQTT}) })
		device.send(signIn.Encode(), 100)
		b.want(broker, string(signIn.Encode()))
		broker.send([]byte("\x20\x02\x01\x00"), 100)
		resends := slices.Concat(publish(2, true), publish(3, true))
		device.send(resends, 100)
		close(goOn)
		synctest.Wait()
		b.want(broker, "")

		b.relay.Gate.Resolve(4, gate.Forward, func(gate.Result) {})
		synctest.Wait()
		b.want(broker, string(resends))
		device.Abort()
		broker.Abort()
		serving.Wait()
	})
}

var seeds = [][]byte{
	mqttrig.Publish{Topic: "held/a", Payload: "1", QoS: 2, ID: 1, Alias: 1}.Encode(5),
	mqttrig.Publish{Payload: "2", QoS: 1, ID: 2, Alias: 1}.Encode(5),
	bytes.Repeat(mqttrig.Publish{Topic: "other", Payload: "3"}.Encode(5), 3),
	mqttrig.Publish{Topic: "held/a", Payload: "1", QoS: 2, ID: 1, Dup: true}.Encode(5),
	acknowledgement(typePubrel, 1),
	pingreq,
	{mqttrig.Disconnect, 0},
}

// wantWholePackets requires that bytes are a sequence of whole packets.
func wantWholePackets(t *testing.T, written string) {
	t.Helper()
	for rest := []byte(written); len(rest) > 0; {
		_, size, err := readHeader(rest)
		if err != nil || size == 0 || size > len(rest) {
			t.Fatalf("%q does not end with a whole packet", written)
		}
		rest = rest[size:]
	}
}

// FuzzDevice requires that, whatever a device sends, both sides get only whole packets, and the same ones however the bytes are
// cut into reads.
func FuzzDevice(f *testing.F) {
	for i := range seeds {
		f.Add(slices.Concat(seeds[i:]...), uint8(i), uint8(i*37), true)
	}
	f.Add(mqttrig.Publish{Topic: "held/a", Payload: "1", QoS: 1, ID: 1}.Encode(4), uint8(0), uint8(1), false)
	f.Add([]byte("\x30\xff\xff\xff\xff"), uint8(1), uint8(0), true)
	f.Fuzz(func(t *testing.T, data []byte, readSize, drops uint8, isVersion5 bool) {
		signIn := mqttrig.SignIn{ID: "a"}
		if isVersion5 {
			signIn.Version = 5
		}
		play := func(readSize int) (toBroker string) {
			inBridge(t, signIn, func(b *bridge) {
				b.device.send(data, readSize)
				for i := range b.flow.Requests() {
					b.judge([]gate.Verdict{gate.Forward, gate.Drop}[drops>>(i%8)&1])
				}
				toBroker = b.broker.take()
				wantWholePackets(b.t, toBroker)
				wantWholePackets(b.t, b.device.take())
			})
			return toBroker
		}
		if whole, cut := play(len(data)+1), play(int(readSize)+1); whole != cut {
			t.Errorf("the broker got %q from one read, and %q from several", whole, cut)
		}
	})
}

// FuzzBroker requires that the device gets the broker's bytes as they are, up to any that are malformed.
func FuzzBroker(f *testing.F) {
	f.Add(slices.Concat(seeds[0], pingresp, acknowledgement(typePubrec, 1), seeds[2]), uint8(0))
	f.Add(slices.Concat(acknowledgement(typePuback, 1), seeds[2], seeds[2]), uint8(6))
	f.Fuzz(func(t *testing.T, data []byte, readSize uint8) {
		inBridge(t, mqttrig.SignIn{Version: 5}, func(b *bridge) {
			b.broker.send(data, int(readSize)+1)
			got := b.device.take()
			complete := 0
			for _, size, _ := readHeader(data); size > 0 && complete+size <= len(data); _, size, _ = readHeader(data[complete:]) {
				complete += size
			}
			if !bytes.HasPrefix(data, []byte(got)) || len(got) < complete && !isClosed(b.device.closed) {
				b.t.Errorf("the broker sent %q, and the device got %q", data, got)
			}
		})
	})
}

func FuzzConnect(f *testing.F) {
	for _, version := range []int{4, 5} {
		f.Add(mqttrig.SignIn{Version: version, ID: "id", User: "u", Password: "p", Will: "w", Persistent: true}.Encode()[2:])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		c, err := readConnect(append(appendHeader(nil, typeConnect.firstByte(), len(body)), body...))
		if err == nil && !bytes.Contains(body, appendText(nil, []byte(c.id))) {
			t.Errorf("%q has no client id %q", body, c.id)
		}
	})
}

// A discard is a transport that takes all, and has nothing to say.
type discard struct{ *script }

func (discard) Write(p []byte) (int, error) { return len(p), nil }

func BenchmarkPassingPublishes(b *testing.B) {
	c := NewServer(newRelay(b, new(gate.Flow))).newConnection(newScript(), pump.Origin{Carrier: match.MQTT})
	c.broker.open(discard{})
	c.session = c.server.sessions.join(client{})
	close(c.answered)
	reader := c.newDeviceReader()
	const perRead = 64
	data := bytes.Repeat(mqttrig.Publish{Topic: "fleet/00001/status", Payload: string(make([]byte, 256))}.Encode(4), perRead)
	for b.Loop() {
		expect.Must(reader.Write(data))
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*perRead), "ns/publish")
}
