package location

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/simdc/deviceflow/internal/parallel"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/internal/chunk"
)

// A bucket is a storage in S3.
type bucket struct{ blob.StoreCloser }

func (b bucket) createDirectory(ctx context.Context, id string) error {
	return blob.Write(ctx, b, path.Join(id, markerName), []byte(markerText))
}

func (b bucket) removeDirectory(ctx context.Context, id string) error {
	return b.Delete(ctx, path.Join(id, markerName))
}

func (b bucket) findMarker(ctx context.Context, id string) error {
	marker, _, err := b.open(ctx, path.Join(id, markerName))
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, marker) // Otherwise the connection could not be used again.
	return errors.Join(err, marker.Close())
}

// put takes in the whole body, and then sends it in one request, which can be repeated. If the body went
// in parts, a crash would leave an upload that nothing here could find or delete.
func (b bucket) put(ctx context.Context, name string, r io.Reader) error {
	block := blocks.Get().(*[BlockSize]byte)
	n, ended, err := chunk.Fill(r, block[:])
	start := bytes.Clone(block[:n]) // An HTTP client may go on reading a body after its request has failed.
	blocks.Put(block)
	if err != nil {
		return err
	}
	if ended {
		return b.send(ctx, name, bytes.NewReader(start), int64(n))
	}

	spool, err := os.CreateTemp("", "deviceflow-body-")
	if err != nil {
		return err
	}
	// A file without a name goes with its process. Windows removes a file only once it is closed.
	if os.Remove(spool.Name()) != nil {
		defer os.Remove(spool.Name())
	}
	defer spool.Close()
	size, err := io.Copy(spool, io.MultiReader(bytes.NewReader(start), r))
	if err != nil {
		return err
	}
	return b.send(ctx, name, io.NewSectionReader(spool, 0, size), size)
}

func (b bucket) send(ctx context.Context, name string, body io.ReadSeeker, size int64) error {
	if _, err := b.Put(ctx, name, body, size); err != nil {
		return fmt.Errorf("%w: %w", ErrUnconfirmed, err)
	}
	return nil
}

func (b bucket) open(ctx context.Context, name string) (io.ReadCloser, int64, error) {
	body, size, err := b.Open(ctx, name)
	if errors.Is(err, blob.ErrNoObject) {
		return nil, 0, fs.ErrNotExist
	}
	return body, size, err
}

func (b bucket) remove(ctx context.Context, names []string) error {
	const parallelRequests = 16
	return parallel.For(len(names), parallelRequests, func(i int) error { return b.Delete(ctx, names[i]) })
}

func (bucket) checkRoom() error { return nil }
