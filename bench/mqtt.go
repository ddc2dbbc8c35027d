//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/sorter"
)

var mosquitto = &tool{"mosquitto", "-h", debian("mosquitto", "mosquitto").obtain}

// mosquittoBroker logs nothing, and neither delays nor discards what it sends to a subscriber.
var mosquittoBroker = peer{mosquitto, []string{"-c", "config"}, `
listener $PORT 127.0.0.1
allow_anonymous true
log_dest none
set_tcp_nodelay true
max_queued_messages 0
`}

// beforeBroker returns the settings of a proxy whose flows each take the publishes to fleet/+/ and the flow's id.
func beforeBroker(address string, flows ...flow.Flow) flow.Config {
	config := flow.Config{Upstream: flow.URLs{"mqtt://" + address}}
	for _, f := range flows {
		config.Flows = append(config.Flows, takingPublishes(f))
	}
	return config
}

func takingPublishes(f flow.Flow) flow.Flow {
	f.Match, f.Reply = sorter.Match{Topic: "fleet/+/" + f.ID}, flow.Hold
	return f
}

func encoded(packet packets.ControlPacket) []byte {
	var out bytes.Buffer
	_ = packet.Write(&out) // a buffer takes everything
	return out.Bytes()
}

// publishPacket returns a client's publish to a flow, at QoS 0.
func publishPacket(client int, id string, size int) []byte {
	p := packets.NewControlPacket(packets.Publish).(*packets.PublishPacket)
	p.TopicName, p.Payload = fmt.Sprintf("fleet/%05d/%s", client, id), make([]byte, size)
	return encoded(p)
}

// mqttClients are connections of MQTT 3.1.1.
type mqttClients []net.Conn

// signIn connects n clients, one after another.
func signIn(address, idPrefix string, n int) (clients mqttClients, err error) {
	for i := range n {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			clients.close()
			return nil, err
		}
		clients = append(clients, conn)
		p := packets.NewControlPacket(packets.Connect).(*packets.ConnectPacket)
		p.ProtocolName, p.ProtocolVersion, p.CleanSession, p.Keepalive = "MQTT", 4, true, 300
		p.ClientIdentifier = fmt.Sprint(idPrefix, i)
		answer, err := exchange(conn, p)
		if connack, ok := answer.(*packets.ConnackPacket); !ok || connack.ReturnCode != packets.Accepted {
			clients.close()
			return nil, errors.Join(fmt.Errorf("client %d was answered with %v", i, answer), err)
		}
	}
	return clients, nil
}

// exchange sends a packet, and returns the next one that comes.
func exchange(conn net.Conn, packet packets.ControlPacket) (packets.ControlPacket, error) {
	if err := errors.Join(conn.SetDeadline(time.Now().Add(awaitTimeout)), packet.Write(conn)); err != nil {
		return nil, err
	}
	answer, err := packets.ReadPacket(conn)
	return answer, errors.Join(err, conn.SetDeadline(time.Time{}))
}

func (clients mqttClients) close() {
	for _, conn := range clients {
		_ = conn.Close()
	}
}

// An mqttSink accepts every client, and then only counts bytes. So it is faster than any broker.
type mqttSink struct {
	listener net.Listener
	bytes    atomic.Int64
	serving  sync.WaitGroup
}

// startMQTTSink starts a sink that reads each connection into a buffer of this size.
func startMQTTSink(buffer int) (*mqttSink, error) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return nil, err
	}
	s := &mqttSink{listener: listener}
	s.serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.serving.Go(func() { s.serve(conn, make([]byte, buffer)) })
		}
	})
	return s, nil
}

func (s *mqttSink) address() string { return s.listener.Addr().String() }

func (s *mqttSink) serve(conn net.Conn, buffer []byte) {
	defer conn.Close()
	_, err := packets.ReadPacket(conn)
	if err == nil {
		err = packets.NewControlPacket(packets.Connack).Write(conn)
	}
	for err == nil {
		var n int
		n, err = conn.Read(buffer)
		s.bytes.Add(int64(n))
	}
}

// close returns once the clients have closed their connections too.
func (s *mqttSink) close() {
	_ = s.listener.Close()
	s.serving.Wait()
}
