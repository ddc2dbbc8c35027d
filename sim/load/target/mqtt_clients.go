package target

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	paho3 "github.com/eclipse/paho.mqtt.golang"
)

const (
	keepAlive = time.Minute
	// neverExpires turns off the clients' own time-outs, since each attempt has its own.
	neverExpires = 365 * 24 * time.Hour
)

// firstRefusal is the lowest of MQTT 5's reason codes that is a failure. refusalNames begins with it.
const firstRefusal = 0x80

var refusalNames = strings.Fields(`UNSPECIFIED_ERROR MALFORMED_PACKET PROTOCOL_ERROR IMPLEMENTATION_SPECIFIC_ERROR
	UNSUPPORTED_PROTOCOL_VERSION CLIENT_IDENTIFIER_NOT_VALID BAD_USER_NAME_OR_PASSWORD NOT_AUTHORIZED SERVER_UNAVAILABLE SERVER_BUSY
	BANNED SERVER_SHUTTING_DOWN BAD_AUTHENTICATION_METHOD KEEP_ALIVE_TIMEOUT SESSION_TAKEN_OVER TOPIC_FILTER_INVALID
	TOPIC_NAME_INVALID PACKET_IDENTIFIER_IN_USE PACKET_IDENTIFIER_NOT_FOUND RECEIVE_MAXIMUM_EXCEEDED TOPIC_ALIAS_INVALID
	PACKET_TOO_LARGE MESSAGE_RATE_TOO_HIGH QUOTA_EXCEEDED ADMINISTRATIVE_ACTION PAYLOAD_FORMAT_INVALID RETAIN_NOT_SUPPORTED
	QOS_NOT_SUPPORTED USE_ANOTHER_SERVER SERVER_MOVED SHARED_SUBSCRIPTIONS_NOT_SUPPORTED CONNECTION_RATE_EXCEEDED`)

// oldRefusals has MQTT 5's code for each of those with which MQTT 3.1.1 refuses a connection.
var oldRefusals = map[byte]byte{1: 0x84, 2: 0x85, 3: 0x88, 4: 0x86, 5: 0x87}

func mqttRefusal(code byte, reason string) Answer {
	status := fmt.Sprintf("0x%02X", code)
	if i := int(code) - firstRefusal; i >= 0 && i < len(refusalNames) {
		status = refusalNames[i]
	}
	return Answer{Status: status, Reason: Reason(reason)}
}

const connectionRefused = "the broker refused the connection"

type mqtt5Client struct {
	client *paho.Client
	// dismissal is the packet with which the broker has ended the session, or nil.
	dismissal atomic.Pointer[paho.Disconnect]
}

// newPinger returns a pinger that waits for the keep-alive time. Paho's would ping at once. An answer that comes after
// the device has closed resets the connection, and the device's system then discards the publishes that it has yet to send.
func newPinger() paho.Pinger {
	pinger := paho.NewDefaultPinger()
	pinger.PacketSent()
	pinger.PacketReceived()
	return pinger
}

func connectMQTT5(ctx context.Context, conn net.Conn, as login) (publisher, Answer) {
	c := new(mqtt5Client)
	c.client = paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(conn), PacketTimeout: neverExpires, OnServerDisconnect: c.dismissal.Store, PingHandler: newPinger(),
	})
	ack, err := c.client.Connect(ctx, &paho.Connect{
		ClientID: as.clientID, CleanStart: true, KeepAlive: uint16(keepAlive / time.Second),
		Username: as.user, UsernameFlag: as.user != "", Password: []byte(as.password), PasswordFlag: as.password != "",
		// The client sets memory aside for as many messages as it may receive, and this one subscribes to nothing.
		Properties: &paho.ConnectProperties{ReceiveMaximum: new(uint16(1)), RequestProblemInfo: true},
	})
	switch {
	case err == nil:
		return c, Answer{}
	case ack != nil && ack.ReasonCode >= firstRefusal:
		return nil, mqttRefusal(ack.ReasonCode, connectionRefused)
	}
	return nil, unanswered(ctx, fmt.Errorf("connect in MQTT 5 (an older broker needs ?version=3.1.1): %w", err))
}

func (c *mqtt5Client) publish(ctx context.Context, m message) Answer {
	ack, err := c.client.Publish(ctx, &paho.Publish{Topic: m.topic, Payload: m.payload, QoS: m.qos, Retain: m.retain})
	switch dismissal := c.dismissal.Load(); {
	case err == nil:
		return Answer{Accepted: true, Status: StatusOK}
	case ack != nil && ack.Properties != nil:
		return mqttRefusal(ack.ReasonCode, ack.Properties.ReasonString)
	case ack != nil:
		return mqttRefusal(ack.ReasonCode, "")
	case dismissal != nil && dismissal.ReasonCode >= firstRefusal:
		return mqttRefusal(dismissal.ReasonCode, errBrokerLeft.Error())
	}
	return unanswered(ctx, err)
}

func (c *mqtt5Client) connected() bool {
	select {
	case <-c.client.Done():
		return false
	default:
		return true
	}
}

func (c *mqtt5Client) disconnect() { _ = c.client.Disconnect(new(paho.Disconnect)) } // The connection may have broken.

type mqtt3Client struct{ client paho3.Client }

func connectMQTT3(ctx context.Context, conn net.Conn, as login) (publisher, Answer) {
	const version311 = 4
	options := paho3.NewClientOptions().AddBroker("tcp://connected").SetProtocolVersion(version311).
		SetCustomOpenConnectionFn(func(*url.URL, paho3.ClientOptions) (net.Conn, error) { return conn, nil }).
		SetClientID(as.clientID).SetUsername(as.user).SetPassword(as.password).
		SetKeepAlive(keepAlive).SetConnectTimeout(neverExpires).SetAutoReconnect(false)
	client := paho3.NewClient(options)
	token := client.Connect()
	token.Wait() // The end of ctx closes the connection.
	if token.Error() == nil {
		return mqtt3Client{client}, Answer{}
	}
	if code, refused := oldRefusals[token.(*paho3.ConnectToken).ReturnCode()]; refused {
		return nil, mqttRefusal(code, connectionRefused)
	}
	return nil, unanswered(ctx, token.Error())
}

func (c mqtt3Client) publish(ctx context.Context, m message) Answer {
	token := c.client.Publish(m.topic, m.qos, m.retain, m.payload)
	select {
	case <-ctx.Done():
		return unanswered(ctx, errClosed)
	case <-token.Done():
	}
	if err := token.Error(); err != nil {
		return unanswered(ctx, err)
	}
	return Answer{Accepted: true, Status: StatusOK}
}

func (c mqtt3Client) connected() bool { return c.client.IsConnectionOpen() }

func (c mqtt3Client) disconnect() { c.client.Disconnect(uint(farewellTime.Milliseconds())) }
