package upstream

import (
	"errors"
	"io"
	"slices"

	"github.com/simdc/deviceflow/internal/h2"
	"github.com/simdc/deviceflow/internal/wire"
)

// A KeptAnswer is an answer that [Pool.Deliver] has read. Each request reuses its memory. A nil KeptAnswer keeps nothing.
type KeptAnswer struct {
	// Limit is the most bytes of the body to keep.
	Limit int

	// Lines are the head and, in gRPC, the trailer.
	Lines wire.Lines
	Body  []byte
	// Cut says that the body was over Limit.
	Cut bool
}

func (k *KeptAnswer) begin(head wire.Lines) {
	k.Lines, k.Body, k.Cut = append(k.Lines[:0], head...), k.Body[:0], false
}

// room returns how many of n more bytes to keep.
func (k *KeptAnswer) room(n int) int {
	room := min(n, k.Limit-len(k.Body))
	k.Cut = k.Cut || room < n
	return room
}

func (k *KeptAnswer) add(data []byte) {
	if k != nil {
		k.Body = append(k.Body, data[:k.room(len(data))]...)
	}
}

func (k *KeptAnswer) take(body *h2.Buffer) {
	if k != nil {
		k.Body = body.Take(k.Body, k.room(body.Len()))
	}
}

// readRest reads a body to its end.
func (k *KeptAnswer) readRest(body io.Reader) error {
	buffer := uploadBuffers.Get().(*uploadBuffer)
	defer uploadBuffers.Put(buffer)
	for {
		n, err := body.Read(buffer[:])
		k.add(buffer[:n])
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (k *KeptAnswer) addFields(answer *h2.Message) {
	if k == nil {
		return
	}
	for _, f := range slices.Concat(answer.Head.Regular(), answer.Trailer) {
		k.Lines = k.Lines.Add(f.Name, f.Value)
	}
}
