package main

import (
	"fmt"
	"net"
)

// listenOn listens on the address that --listen gave.
func listenOn(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, adviseOtherAddress(err, "listen")
	}
	return listener, nil
}

// adviseOtherAddress adds, to the error of a failed listen, the name of the flag that sets the address.
func adviseOtherAddress(err error, flag string) error {
	return fmt.Errorf("%w; choose another address with --%s", err, flag)
}
