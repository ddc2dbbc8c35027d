package wire

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/simdc/deviceflow/internal/link"
)

// Tunnel carries bytes both ways between a device and a server until either ends, and closes both. It counts in sent the
// bytes that come from the device. The bytes cross a link, unless over is nil.
func Tunnel(device, server *Conn, sent *atomic.Int64, over *link.Stream) {
	var up, down *link.Transfer
	if over != nil {
		up, down = &over.Up, &over.Down
	}

	carry := func(to io.Writer, from *Conn, t *link.Transfer) {
		from.KeepWaiting = func() bool { return true }
		// Any end, orderly or not, is passed on as a close.
		_ = link.WriteOver(t, to, func(w io.Writer) error {
			_, err := io.Copy(w, from.in)
			return err
		})
		_ = device.Close()
		_ = server.Close()
	}

	var back sync.WaitGroup
	back.Go(func() { carry(device, server, down) })
	carry(countingWriter{server, sent}, device, up)
	back.Wait()
}

type countingWriter struct {
	to    io.Writer
	count *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.count.Add(int64(len(p)))
	return w.to.Write(p)
}
