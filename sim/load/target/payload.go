package target

import (
	"cmp"
	"io"
	"slices"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/load/protos"
)

// defaultChunk is well under the 4 MiB that servers take in one message by default.
const defaultChunk = 1 << 20

// A payload is bytes that all calls share, and that go into a field of their messages without being encoded again.
type payload struct {
	data  []byte
	field protos.BytesField
	// chunk is the most bytes of data in one message.
	chunk int
	// alone says that the body's messages go first, and that those with the data have no other field.
	alone bool
}

// payload returns nil if the request has none. The method is nil if its types are not known.
func (c *compilation) payload(method *protos.Method) (_ *payload, err error) {
	p := &payload{data: c.Payload, field: protos.UnknownField, chunk: int(cmp.Or(min(c.Chunk, MaxBody), MaxBody))}
	switch {
	case c.BodySize > 0:
		p.data = c.randomBytes()
	case c.Payload == nil && (c.Chunk > 0 || c.PayloadField != ""):
		return nil, strict.Errorf("payload", "is missing: a chunk and a field are for a payload's file, or for a body's size")
	case c.Payload == nil:
		return nil, nil
	case len(c.Payload) == 0:
		return nil, strict.Errorf("payload", "the file is empty")
	}
	if method == nil {
		return p, nil
	}
	if p.field, err = method.BytesField(c.PayloadField); err != nil {
		return nil, strict.At("payload_field", err)
	}
	switch {
	case !method.TakesStream() && c.Chunk > 0:
		return nil, strict.Errorf("chunk", "the method takes one message, and no stream")
	case method.TakesStream():
		p.chunk, p.alone = int(cmp.Or(min(c.Chunk, MaxBody), defaultChunk)), p.field.Alone
	}
	return p, nil
}

// A chunkReader reads the frames of a call that has a payload. Encoded messages merge when they are joined, so each chunk
// simply follows the fields of the body's last message.
type chunkReader struct {
	*payload
	fields []byte
	// pieces are read next. left is the data that is in no piece yet.
	pieces [2][]byte
	left   []byte
	prefix []byte
}

func (r *chunkReader) reset(p *payload, frames []byte) {
	before, fields := cutLastFrame(frames)
	if p.alone && len(fields) > 0 {
		before, fields = frames, nil
	}
	r.payload, r.fields, r.pieces, r.left = p, fields, [2][]byte{before}, p.data
}

// size returns how many bytes a reader that has just been reset will read.
func (r *chunkReader) size() int64 {
	size := int64(len(r.pieces[0]))
	for chunk := range slices.Chunk(r.data, r.chunk) {
		size += int64(len(r.prefixOf(chunk)) + len(chunk))
	}
	return size
}

func (r *chunkReader) prefixOf(chunk []byte) []byte {
	r.prefix = r.field.AppendPrefix(append(openFrame(r.prefix[:0]), r.fields...), len(chunk))
	return closeFrame(r.prefix, 0, len(chunk))
}

func (r *chunkReader) Read(p []byte) (n int, _ error) {
	for n < len(p) {
		switch {
		case len(r.pieces[0]) > 0:
			copied := copy(p[n:], r.pieces[0])
			r.pieces[0] = r.pieces[0][copied:]
			n += copied
		case len(r.pieces[1]) > 0:
			r.pieces = [2][]byte{r.pieces[1]}
		case len(r.left) > 0:
			chunk := r.left[:min(len(r.left), r.chunk)]
			r.pieces, r.left = [2][]byte{r.prefixOf(chunk), chunk}, r.left[len(chunk):]
		default:
			return n, io.EOF
		}
	}
	return n, nil
}
