package ray

import (
	"bufio"
	"encoding/gob"
	"io"
	"net"
	"sync"
	"time"

	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
)

// A worker calls its task's gateway, and sends a line with the greeting and its credential. From then on
// both speak gob: the gateway sends a setup and then orders, and the worker answers each order.
const greeting = "deviceflow-worker/1 "

// A job finds these in its environment.
const (
	GatewayVariable    = "DEVICEFLOW_GATEWAY"
	CredentialVariable = "DEVICEFLOW_CREDENTIAL"
	programVariable    = "DEVICEFLOW_PROGRAM"
)

const (
	pulse = 2 * time.Second // how often a worker says that it lives
	// silence is how long the gateway waits for a byte before it takes a worker for lost.
	silence = 15 * pulse
)

// Work is what all of a task's workers need.
type Work struct {
	Task      string
	Operators []operator.Spec
	Format    aggregator.Format
	Storage   string // for results that travel by reference; may be empty
	Files     []byte `json:"-"` // a zip archive
	Dir       string // where programs start, within that
}

// A setup has its Work as JSON, since gob cannot tell a pointer to zero from nil.
type setup struct{ Work, Files []byte }

type order struct {
	Round          int // 0 in a trial
	Seed           int64
	Grade, Dataset string
	NewModel       bool // otherwise it is that of the order before
	Model          *operator.Model
	Devices        []int
	Data           map[int]device // of those that the worker has not kept
}

type device struct {
	Name string
	Rows operator.Rows
	Keep bool // for later rounds
}

// An answer has an outcome for each device of an order. One with none is a sign of life.
type answer struct {
	Outcomes []outcome
	Took     time.Duration
	Stderr   []byte // of programs, since the last answer
	Quits    string // why it cannot work
}

type outcome struct {
	Letter        fleet.Message
	Error, Stderr string
}

// A wire may send from many goroutines, and receive on one.
type wire struct {
	net.Conn
	decoder *gob.Decoder

	sending sync.Mutex
	encoder *gob.Encoder
}

func newWire(conn net.Conn, from io.Reader) *wire {
	return &wire{Conn: conn, encoder: gob.NewEncoder(conn), decoder: gob.NewDecoder(bufio.NewReaderSize(from, 64<<10))}
}

func (w *wire) send(message any) error {
	w.sending.Lock()
	defer w.sending.Unlock()
	return w.encoder.Encode(message)
}

// An impatient reader fails after a silence, however long the message that it is in.
type impatient struct{ net.Conn }

func (i impatient) Read(p []byte) (int, error) {
	if err := i.SetReadDeadline(time.Now().Add(silence)); err != nil {
		return 0, err
	}
	return i.Conn.Read(p)
}
