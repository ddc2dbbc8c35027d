package upstream

import (
	"testing"

	"github.com/simdc/deviceflow/internal/h2"
)

func TestAMessageThatIsTooLargeIsToldFromABusyServer(t *testing.T) {
	t.Parallel()
	for message, want := range map[string]bool{
		"grpc: received message larger than max (5000000 vs. 4194304)":                 true, // Go
		"SERVER: Received%20message%20larger%20than%20max%20(5000000%20vs.%204194304)": true, // C core
		"gRPC message exceeds maximum size 4194304: 5000000":                           true, // Java
		"Decompressed gRPC message exceeds maximum size 4194304":                       true,
		"Received message exceeds the maximum configured message size.":                true, // .NET
		"Received message that decompresses to a size larger than 4194304":             true, // Node.js
		"Error%2C%20decoded%20message%20length%20too%20large%3A%20found%205000000":     true, // Rust
		"message size 5000000 is larger than configured max 4194304":                   true, // Connect
		"Concurrent RPC limit exceeded!":                                               false,
		"etcdserver: too many requests":                                                false,
		"request rate exceeds the maximum burst size":                                  false,
		"message queue size exceeded":                                                  false,
		"":                                                                             false,
	} {
		answer := &h2.Message{Head: h2.Fields{}.Add("grpc-status", "8").Add("grpc-message", message)}
		if r := callResult(answer); r.TooLarge != want || r.Code != "RESOURCE_EXHAUSTED" {
			t.Errorf("%q gave %+v", message, r)
		}
	}
}
