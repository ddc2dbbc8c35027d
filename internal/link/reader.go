package link

import (
	"context"
	"errors"
	"io"
)

// A Reader reads a body at a link's rate. It keeps no bytes, and so runs ahead of the link by up to a window. The end of
// the body comes exactly when the last byte has crossed. That suits a message which is of use only when it is whole.
type Reader struct {
	transfer *Transfer
	in       io.Reader
	left     int64 // bytes; negative if the size is unknown
}

// NewReader returns a reader of in, which has size bytes left. The size is negative if it is unknown.
func NewReader(t *Transfer, in io.Reader, size int64) *Reader {
	return &Reader{transfer: t, in: in, left: size}
}

func (r *Reader) Read(p []byte) (int, error) {
	n, err := r.in.Read(p[:min(len(p), r.transfer.PieceSize())])
	if n > 0 {
		r.left -= int64(n)
		r.transfer.Send(int64(n), nil)
	}

	ahead := r.transfer.Window()
	if r.left == 0 || errors.Is(err, io.EOF) {
		ahead = 0
	}
	if closed := r.transfer.waitForBacklog(context.Background(), ahead); closed != nil {
		return 0, closed
	}
	return n, err
}
