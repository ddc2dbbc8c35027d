package wire

import (
	"context"
	"net"
)

// Listen is net.Listen for TCP, at a lower cost for each connection.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // plain clients would pay for its fallback, and its sockets lack many options
	inheritKeepAlive(&config)
	return config.Listen(ctx, "tcp", address)
}
