package local

import (
	"context"
	"encoding/hex"
	"io"
	"strings"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
)

// flowBodies is one flow's part of the engine's store of large bodies. Each object there is named FLOW.ORIGIN.
type flowBodies struct {
	engine Engine
	// prefix has the flow's name in hexadecimal, so that any name gives a plain file name.
	prefix string
}

// Bodies implements [shelf.Shelf].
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

// A checkedReader fails once its engine refuses new messages, so that a long upload cannot use up the disk's reserve.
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

// deleteBodies deletes bodies that no message claims. It ignores errors, because the next start deletes what is left.
func (s *flowShelf) deleteBodies(origins []shelf.Origin) {
	for _, origin := range origins {
		_ = s.Bodies().Delete(context.Background(), origin.String())
	}
}

// deleteBodiesOf deletes the bodies of a batch that has certainly not been written.
func (s *flowShelf) deleteBodiesOf(b *shelf.Batch) {
	for _, draft := range b.Drafts {
		s.deleteBodies(draft.Bodies)
	}
}

// allFlows stands for every flow in a call of deleteUnclaimedBodies.
const allFlows = ""

// deleteUnclaimedBodies deletes those bodies of one flow, or of allFlows, that no appended message claims.
// That includes the body of any upload that is under way.
func deleteUnclaimedBodies(e Engine, onlyFlow string) error {
	names, err := e.Bodies().Names()
	if err != nil {
		return err
	}
	for _, name := range names {
		flowHex, originHex, _ := strings.Cut(name, ".")
		flow, flowErr := hex.DecodeString(flowHex)
		origin, originErr := hex.DecodeString(originHex)
		if flowErr != nil || originErr != nil {
			continue // This store did not write the object.
		}
		if onlyFlow != allFlows && onlyFlow != string(flow) {
			continue
		}
		claim, err := get(e, append(newPrefix(shelfSpace, string(flow)).key(bodyTag), origin...))
		if err != nil {
			return err
		}
		if claim != nil {
			continue
		}
		if err := e.Bodies().Delete(context.Background(), name); err != nil {
			return err
		}
	}
	return nil
}
