package local

import (
	"context"
	"io"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
)

// flowBodies has the large bodies of one shelf. A body stays an upload until an append claims it, and is synced with that append.
type flowBodies struct {
	objects
	shelf *flowShelf
}

// Bodies implements [shelf.Shelf].
func (s *flowShelf) Bodies() blob.Store {
	return flowBodies{objects: objects{engine: s.engine, space: s.prefix.bodySpace()}, shelf: s}
}

// Put implements [blob.Store]. It fails if the shelf is removed meanwhile. It also fails once the engine refuses
// new messages, so that a long upload cannot use up the disk's reserve.
func (b flowBodies) Put(_ context.Context, name string, r io.Reader, _ int64) (int64, error) {
	if err := b.engine.Check(); err != nil {
		return 0, err
	}
	s := b.shelf
	s.appendMu.Lock()
	s.uploads[name] = struct{}{}
	s.appendMu.Unlock()

	size, err := b.upload(name, r, func(ops []Op) error {
		if err := b.engine.Check(); err != nil {
			return err
		}
		s.appendMu.Lock()
		defer s.appendMu.Unlock()
		if _, current := s.uploads[name]; !current || s.removed {
			return shelf.ErrRemoved
		}
		_, err := b.engine.Write(ops)
		return err
	})
	if err != nil {
		s.forgetUpload(name)
	}
	return size, err
}

// Delete implements [blob.Store].
func (b flowBodies) Delete(ctx context.Context, name string) error {
	b.shelf.forgetUpload(name)
	return b.objects.Delete(ctx, name)
}

func (s *flowShelf) forgetUpload(name string) {
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	delete(s.uploads, name)
}

// deleteBodiesOf deletes the bodies of a batch that has certainly not been written. It ignores errors, because the
// next start deletes what is left.
func (s *flowShelf) deleteBodiesOf(b *shelf.Batch) {
	for _, draft := range b.Drafts {
		for _, origin := range draft.Bodies {
			s.forgetUpload(origin.String())
			_, _ = deleteObject(s.engine, s.prefix.body(origin))
		}
	}
}
