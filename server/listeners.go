package server

import (
	"context"
	"net"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/wire"
)

// A ListenError says that a server could not open one of its ports.
type ListenError struct {
	// Key is the setting that gave the address: "listen" or "admin".
	Key string
	Err error
}

func (e *ListenError) Error() string { return e.Err.Error() }
func (e *ListenError) Unwrap() error { return e.Err }

// listeners are a server's two ports. Each is nil until it is open.
type listeners struct{ devices, admin net.Listener }

func (l *listeners) open(ctx context.Context, config flow.Config) (err error) {
	l.devices, err = wire.Listen(ctx, config.Listen)
	if err != nil {
		return &ListenError{Key: "listen", Err: err}
	}
	l.admin, err = net.Listen("tcp", config.Admin)
	if err != nil {
		return &ListenError{Key: "admin", Err: err}
	}
	return nil
}

func (l *listeners) close() {
	for _, listener := range []net.Listener{l.devices, l.admin} {
		if listener != nil {
			_ = listener.Close() // Serving may have closed it already.
		}
	}
}
