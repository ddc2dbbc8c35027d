package sorter

import (
	"bufio"
	"bytes"
	"io"
	"net/url"

	"github.com/tidwall/gjson"

	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/shelf"
)

// A target is what a request asks for.
type target struct {
	method, path, query []byte
	taskID              *string // nil until it has been looked for
}

func (t *target) parse(lines wire.Lines) {
	method, uri := lines.Request()
	path, query, _ := bytes.Cut(uri, []byte("?"))
	if len(path) > 0 && path[0] != '/' {
		if _, hostAndPath, absolute := bytes.Cut(path, []byte("://")); absolute {
			path = []byte("/")
			if slash := bytes.IndexByte(hostAndPath, '/'); slash >= 0 {
				path = hostAndPath[slash:]
			}
		}
	}
	*t = target{method: method, path: decodePath(path), query: query}
}

func (c *connection) method() []byte            { return c.target.method }
func (c *connection) path() []byte              { return c.target.path }
func (c *connection) header(name string) []byte { return c.head.Lines.Get(name) }

func (c *connection) taskID() string {
	if c.target.taskID == nil {
		c.target.taskID = new(c.findTaskID())
	}
	return *c.target.taskID
}

// findTaskID leaves any error in c.body.
func (c *connection) findTaskID() string {
	if id := c.header("X-Task-Id"); len(id) > 0 {
		return string(id)
	}
	if query, _ := url.ParseQuery(string(c.target.query)); query.Get("task_id") != "" { // it keeps the pairs that are well formed
		return query.Get("task_id")
	}
	if c.body.loadInline() != nil {
		return ""
	}
	object := bytes.TrimLeft(bytes.TrimPrefix(c.body.inline, []byte("\uFEFF")), " \t\r\n")
	if !bytes.HasPrefix(object, []byte("{")) {
		return ""
	}
	if id := gjson.GetBytes(object, "task_id"); c.body.rest == nil || id.Type == gjson.String && id.Index+len(id.Raw) < len(object) {
		return id.String()
	}
	if c.body.loadAll(&c.sorter.spooled, c.sorter.MaxSpooled) != nil {
		return ""
	}
	return gjson.GetBytes(topLevel(io.NewSectionReader(c.body.spool, 0, c.body.size)), "task_id").String()
}

// topLevel shrinks a JSON object of any size to its own members, emptying nested values and cutting
// long strings, so that a field behind a large model can be found in little memory.
func topLevel(r io.Reader) []byte {
	const longString = 1 << 10
	var (
		out               []byte
		depth, length     int
		inString, escaped bool
	)
	for in := bufio.NewReaderSize(r, 64<<10); len(out) < shelf.MaxInline; {
		b, err := in.ReadByte()
		if err != nil {
			break
		}
		keep := depth == 1
		switch {
		case inString:
			length++
			inString, escaped = escaped || b != '"', !escaped && b == '\\'
			if length == longString && escaped {
				length-- // do not cut an escape in half
			}
			keep = keep && (length <= longString || !inString)
		case b == '"':
			inString, length = true, 0
		case b == '{' || b == '[':
			depth++
			keep = depth <= 2
		case b == '}' || b == ']':
			keep = depth <= 2
			depth--
		}
		if keep {
			out = append(out, b)
		}
	}
	return out
}
