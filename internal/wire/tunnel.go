package wire

import (
	"io"
	"sync"
	"sync/atomic"
)

// Tunnel carries bytes both ways between a and b until either ends, and closes both. It counts in sent the
// bytes that come from a.
func Tunnel(a, b *Conn, sent *atomic.Int64) {
	carry := func(to io.Writer, from *Conn) {
		from.KeepWaiting = func() bool { return true }
		_, _ = io.Copy(to, from.in) // any end, orderly or not, is passed on as a close
		_ = a.Close()
		_ = b.Close()
	}
	var back sync.WaitGroup
	back.Go(func() { carry(a, b) })
	carry(countingWriter{b, sent}, a)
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
