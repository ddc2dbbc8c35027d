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

// A worker connects to its task's gateway, and sends a line with the greeting and its credential. From then on
// both speak gob: the gateway sends a setup and then assignments, and the worker answers each assignment.
//
// Gob matches fields by name, and a node may run another build. So renaming a field of these messages
// needs a new version in the greeting.
const greeting = "deviceflow-worker/2 "

// These environment variables tell a job how to reach its gateway, and which program to run.
const (
	GatewayVariable    = "DEVICEFLOW_GATEWAY"
	CredentialVariable = "DEVICEFLOW_CREDENTIAL"
	programVariable    = "DEVICEFLOW_PROGRAM"
)

const (
	// heartbeatInterval is how often a worker sends an empty answer, to show that it is alive.
	heartbeatInterval = 2 * time.Second
	// workerTimeout is how long the gateway waits for a byte before it takes a worker for lost.
	workerTimeout = 15 * heartbeatInterval
)

// Work is what all of a task's workers need.
type Work struct {
	Task      string
	Operators []operator.Spec
	Format    aggregator.Format
	// Storage, if set, is where results are stored that travel by reference.
	Storage string
	// Files is a zip archive, and Dir is the folder in it where programs start.
	Files []byte `json:"-"`
	Dir   string
}

// A setup has its Work as JSON, since gob cannot tell a pointer to zero from nil.
type setup struct{ Work, Files []byte }

// An assignment tells a worker to play a batch of devices.
type assignment struct {
	Round          int // 0 in a trial
	Seed           int64
	Grade, Dataset string
	// NewModel says that Model replaces the model of the assignment before, even if it is nil.
	NewModel bool
	Model    *operator.Model
	// Tensors are those of a dense Model, which then has only its version.
	Tensors attachment
	Devices []int
	// States has what each device has kept, if the model is dense.
	States []attachment
	// Data has the devices that the worker has not kept from earlier assignments.
	Data map[int]device
}

// A device has the name and the rows that a worker needs to play it.
type device struct {
	Name string
	Rows operator.Rows
	// Keep tells the worker to keep the device for later rounds.
	Keep bool
}

// An answer has an outcome for each device of an assignment. An answer without outcomes is a heartbeat.
type answer struct {
	Outcomes []outcome
	Took     time.Duration
	// Stderr is the programs' error output since the last answer.
	Stderr []byte
	// Quits, if set, is why the worker cannot work.
	Quits string
}

// An outcome is how one device's turn ended.
type outcome struct {
	// Letter is the device's message, unless there is an Error.
	Letter fleet.Message
	// Tail is the message's tail, and State is what the device is to keep from now on.
	Tail, State   attachment
	Error, Stderr string
}

// A gobConn sends and receives gob values. Many goroutines may send, and one may receive.
type gobConn struct {
	net.Conn
	// in is what the decoder reads. It reads no further than the end of each value.
	in      *bufio.Reader
	decoder *gob.Decoder

	sending sync.Mutex
	encoder *gob.Encoder
}

func newGobConn(conn net.Conn, from io.Reader) *gobConn {
	in := bufio.NewReaderSize(from, 64<<10)
	return &gobConn{Conn: conn, in: in, encoder: gob.NewEncoder(conn), decoder: gob.NewDecoder(in)}
}

// A deadlineReader fails when no byte has come for workerTimeout. A long message may take any time in all.
type deadlineReader struct{ net.Conn }

func (r deadlineReader) Read(p []byte) (int, error) {
	if err := r.SetReadDeadline(time.Now().Add(workerTimeout)); err != nil {
		return 0, err
	}
	return r.Conn.Read(p)
}
