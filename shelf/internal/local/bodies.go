package local

import (
	"context"
	"encoding/hex"
	"io"
	"strings"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
)

// flowBodies is one flow's view of the engine's bodies. It puts the flow's name before each origin.
type flowBodies struct {
	engine Engine
	prefix string // The flow's name is in hexadecimal here, so that any name gives a plain file name.
}

func (s *flowShelf) Bodies() blob.Store {
	return flowBodies{engine: s.engine, prefix: hex.EncodeToString([]byte(s.flow)) + "."}
}

func (b flowBodies) Put(ctx context.Context, name string, r io.Reader, size int64) (int64, error) {
	if err := b.engine.Check(); err != nil {
		return 0, err
	}
	return b.engine.Bodies().Put(ctx, b.prefix+name, checkedReader{r, b.engine}, size)
}

func (b flowBodies) Open(ctx context.Context, name string) (io.ReadCloser, int64, error) {
	return b.engine.Bodies().Open(ctx, b.prefix+name)
}

func (b flowBodies) Delete(ctx context.Context, name string) error {
	return b.engine.Bodies().Delete(ctx, b.prefix+name)
}

// A checkedReader fails once its engine takes no more, so that a long upload cannot use up the disk's reserve.
type checkedReader struct {
	reader io.Reader
	engine Engine
}

func (r checkedReader) Read(p []byte) (int, error) {
	if err := r.engine.Check(); err != nil {
		return 0, err
	}
	return r.reader.Read(p)
}

// deleteBodies deletes bodies that no message claims. It ignores errors, because the next start sweeps what is left.
func (s *flowShelf) deleteBodies(origins []shelf.Origin) {
	for _, origin := range origins {
		_ = s.Bodies().Delete(context.Background(), origin.String())
	}
}

// refuse deletes the bodies of a batch that was certainly not written, and returns why it was not.
func (s *flowShelf) refuse(b *shelf.Batch, why error) error {
	for _, draft := range b.Drafts {
		s.deleteBodies(draft.Bodies)
	}
	return why
}

// sweepBodies removes the body files that no message claims: those of one flow, or of all if it is empty.
func sweepBodies(e Engine, only string) error {
	names, err := e.Bodies().Names()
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
			err = e.Bodies().Delete(context.Background(), name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
