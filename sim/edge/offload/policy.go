package offload

import "math/rand/v2"

// A Policy decides where tasks run. Each run has its own, and calls it from one goroutine. If it is
// also an io.Closer, it is closed when the run ends. An error stops the run.
//
// Arguments are valid only during the call, and must not be changed.
type Policy interface {
	// Node chooses the tier for a new task, or Nowhere to refuse it.
	Node(task *Task, nodes Nodes) (Tier, error)
	// VM chooses where the task runs, now that it has reached that tier, or -1 to refuse it.
	// A VM without room refuses it too.
	VM(task *Task, vms VMs) (int, error)
	// Learn is told how each task ended, also during the warm-up.
	Learn(task *Task, outcome *Outcome) error
}

// A Setting is the run that a policy is made for.
type Setting struct {
	Scenario string
	Devices  int
	// Rand follows from the run's seed. A policy that draws from nothing else repeats exactly.
	Rand *rand.Rand
}

// A Task is a piece of work, as a policy sees it. Times are seconds and sizes bytes.
type Task struct {
	ID          int64  `json:"id"`
	Application string `json:"application"`
	Device      int    `json:"device"`
	// Site and Time say where and when the task was made.
	Site int     `json:"site"`
	Time float64 `json:"time"`
	// Length is the work on each of the task's cores, in millions of instructions.
	Length   float64 `json:"length"`
	Cores    int     `json:"cores"`
	Upload   float64 `json:"upload"`
	Download float64 `json:"download"`
	// Deadline counts from Time. It is 0 if the task has none.
	Deadline float64 `json:"deadline"`
}

// An Outcome is how a task ended.
type Outcome struct {
	Fate Fate `json:"fate"`
	Tier Tier `json:"tier"`
	// VM is -1 if the task never ran.
	VM int `json:"vm"`
	// Delay is Processing + Network, in seconds.
	Delay      float64 `json:"delay"`
	Processing float64 `json:"processing"`
	Network    float64 `json:"network"`
	// Energy is Processing times the host's watts when the task started.
	Energy float64 `json:"energy"`
	Cost   float64 `json:"cost"`
}

// A Fate is the one way in which a task ends.
type Fate uint8

// The fates. All but the first are failures.
const (
	Completed   Fate = iota
	NoCapacity       // the policy found no VM with room
	NoBandwidth      // a link was overloaded
	Lost             // a link lost the task or its result
	Moved            // the device was at another site when the result came
	Late             // the result came after the deadline
	fateCount
)

var fateNames = [fateCount]string{"completed", "capacity", "bandwidth", "lost", "mobility", "deadline"}

func (f Fate) String() string { return fateNames[f] }

// MarshalText implements encoding.TextMarshaler.
func (f Fate) MarshalText() ([]byte, error) { return []byte(f.String()), nil }
