package match

import (
	"bytes"
	"io"
	"net/url"
)

// MaxName is the most bytes that a key or a device's id may have. It bounds what a ticket takes up on a shelf.
const MaxName = 1024

// A Source gives the parts of a message that cost something to get. It removes the protocol's framing and
// compression. A Source keeps its own errors: a method that fails returns nil, and the value then counts as absent.
type Source interface {
	// Header returns the value of the first header field with this name, or nil.
	Header(name string) []byte
	// Prefix returns up to n bytes from the start of the payload, or nil if the payload would have to be decoded first.
	Prefix(n int) []byte
	// Whole returns the payload if it is small and needs no decoding. The bytes stay the Source's.
	Whole() (payload []byte, ok bool)
	// Open returns a reader of the payload from its start, or nil. The payload has at most maxSize bytes.
	Open() (payload io.Reader, maxSize int64)
	// Digest returns a name that depends on the whole body.
	Digest() []byte
}

// A Candidate is a message that is being matched. It remembers the values that have been found, so that a payload
// is read once however many flows look at it. After Reset it can serve for another message.
type Candidate struct {
	Source Source
	Method []byte
	Path   []byte // as [PlainPath] returns it
	Query  []byte
	GRPC   bool
	// Carrier is set for a message inside a stream, and for a request that opens a WebSocket. GRPC implies [Call].
	Carrier Carrier

	// exhausted says, for each format, that a pass has looked everywhere for the table's fields.
	exhausted [formatCount]bool
	taskKnown bool
	task      string
	// tableFields says which fields a pass over the payload looks for, besides the one that is asked for. It may be nil.
	tableFields *fieldTrees
	// values has the payload's values by the names of their paths. A value that is absent is nil.
	values map[string][]byte
}

func (c *Candidate) carrier() Carrier {
	if c.GRPC {
		return Call
	}
	return c.Carrier
}

// Reset forgets the message. It keeps the Source.
func (c *Candidate) Reset() {
	clear(c.values)
	*c = Candidate{Source: c.Source, values: c.values}
}

// ForgetTable drops the reference that [Table.Find] has left, so that a message which waits for hours does not keep
// an old table alive. Value still works afterwards.
func (c *Candidate) ForgetTable() { c.tableFields = nil }

// Value returns the value that l locates, or nil if the message has none.
func (c *Candidate) Value(l *Locator) []byte {
	switch {
	case l == nil:
		return nil
	case l.header != "":
		return c.Source.Header(l.header)
	case l.digest:
		return c.Source.Digest()
	case l.paths[0].format == jsonFormat:
		return c.jsonValue(l.paths[0])
	default:
		return c.joinedValue(l.paths)
	}
}

// joinedValue joins the values at some paths with +. It returns nil only if all the values are absent.
func (c *Candidate) joinedValue(paths []fieldPath) []byte {
	if len(paths) == 1 {
		return c.scan(paths[0])
	}
	values := make([][]byte, len(paths))
	found := false
	for i, path := range paths {
		values[i] = c.scan(path)
		found = found || values[i] != nil
	}
	if !found {
		return nil
	}
	return bytes.Join(values, []byte("+"))
}

func (c *Candidate) remember(pathName string, value []byte) {
	if c.values == nil {
		c.values = map[string][]byte{}
	}
	c.values[pathName] = value
}

var taskIDPath = jsonPath("task_id")

// taskID returns the task that the message names, or "".
func (c *Candidate) taskID() string {
	if !c.taskKnown {
		c.task = c.findTaskID()
		c.taskKnown = true
	}
	return c.task
}

func (c *Candidate) findTaskID() string {
	if id := c.Source.Header("X-Task-Id"); len(id) > 0 {
		return string(id)
	}
	query, _ := url.ParseQuery(string(c.Query)) // after an error, query still has the pairs that are well formed
	if id := query.Get("task_id"); id != "" || c.GRPC {
		return id
	}
	return string(c.jsonValue(taskIDPath))
}
