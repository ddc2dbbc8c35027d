package upstream_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/simdc/deviceflow/internal/rig/grpcrig"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
)

// A readerFunc is a function as a reader.
type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestACallWhoseBodyCannotBeReadIsResetAndNotEnded(t *testing.T) {
	server := grpcrig.NewServer(t, nil)
	heard, ending := make(chan struct{}), make(chan error, 1)
	server.Handle(func(c *grpcrig.Call) error {
		ending <- c.Each(func(string) error {
			close(heard)
			return nil
		})
		return nil
	})
	pool := poolFor(t, server.URL)

	lost := errors.New("the rest of the body is lost")
	body := io.MultiReader(strings.NewReader("\x00\x00\x00\x00\x01a"), readerFunc(func([]byte) (int, error) {
		<-heard
		return 0, lost
	}))
	lines := wire.Lines("POST /a.B/C HTTP/1.1\r\nContent-Type: application/grpc\r\n")
	result := pool.Deliver(&upstream.Request{Lines: lines, Rest: body, Size: 12, Timeout: time.Minute})
	if result.Accepted || !errors.Is(result.Err, lost) {
		t.Errorf("the result is %+v", result)
	}
	if err := <-ending; status.Code(err) != codes.Canceled {
		t.Errorf("the server's stream ended with %v", err)
	}
}
