package local

import (
	"context"
	"encoding/hex"
	"io"
	"strings"

	"github.com/simdc/deviceflow/shelf"
)

// bodyName is the name of a large body's file. It is plain whatever the flow is called.
func bodyName(flow string, o shelf.Origin) string {
	return hex.EncodeToString([]byte(flow)) + "." + o.String()
}

func (s *flowShelf) WriteBody(_ context.Context, o shelf.Origin, r io.Reader) (int64, error) {
	if err := s.engine.Check(); err != nil {
		return 0, err
	}
	return s.engine.WriteFile(bodyName(s.flow, o), r)
}

func (s *flowShelf) OpenBody(_ context.Context, o shelf.Origin) (io.ReadCloser, error) {
	return s.engine.OpenFile(bodyName(s.flow, o))
}

// refuse removes the bodies of a batch that was certainly not written, and returns why it was not.
func (s *flowShelf) refuse(b *shelf.Batch, why error) error {
	for _, d := range b.Drafts {
		for _, o := range d.Bodies {
			_ = s.engine.RemoveFile(bodyName(s.flow, o)) // the next start sweeps what is left
		}
	}
	return why
}

// sweepBodies removes the body files that no message claims: those of one flow, or of all if it is empty.
func sweepBodies(e Engine, only string) error {
	names, err := e.Files()
	if err != nil {
		return err
	}
	for _, name := range names {
		flowHex, originHex, _ := strings.Cut(name, ".")
		flow, flowErr := hex.DecodeString(flowHex)
		origin, originErr := hex.DecodeString(originHex)
		if flowErr != nil || originErr != nil || only != "" && only != string(flow) {
			continue
		}
		claim, err := get(e, append(newPrefix(shelfSpace, string(flow)).key(bodyTag), origin...))
		if err == nil && claim == nil {
			err = e.RemoveFile(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
