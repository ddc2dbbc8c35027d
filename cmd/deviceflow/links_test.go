package main_test

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
	"github.com/simdc/deviceflow/internal/rig/program"
)

// chunk divides every size in this file.
var chunk = strings.Repeat("w", 100_000)

// An exchange has a device send and then receive some chunks.
type exchange func(device string, up, down int) error

// A transport starts an upstream, and returns its URL and the way to reach it through a proxy.
type transport func(*testing.T) (url string, through func(address string) exchange)

// repeated returns a reader of some chunks.
func repeated(chunks int) io.Reader {
	readers := make([]io.Reader, chunks)
	for i := range readers {
		readers[i] = strings.NewReader(chunk)
	}
	return io.MultiReader(readers...)
}

func overHTTP(t *testing.T) (string, func(string) exchange) {
	cloud := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		down, _ := strconv.Atoi(r.URL.RawQuery)
		_, _ = io.Copy(w, repeated(down))
	}))
	t.Cleanup(cloud.Close)
	client := &http.Client{Transport: &http.Transport{}}
	t.Cleanup(client.CloseIdleConnections)

	return cloud.URL, func(address string) exchange {
		return func(device string, up, down int) error {
			request, err := http.NewRequest(http.MethodPost, fmt.Sprintf("http://%s/?%d", address, down), repeated(up))
			if err != nil {
				return err
			}
			request.Header.Set("X-Device-Id", device)
			response, err := client.Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if got, err := io.Copy(io.Discard, response.Body); err != nil || got != int64(down*len(chunk)) {
				return errors.Join(fmt.Errorf("got %d bytes with status %d", got, response.StatusCode), err)
			}
			return nil
		}
	}
}

func overGRPC(t *testing.T) (string, func(string) exchange) {
	cloud := grpcrig.NewServer(t, nil)
	cloud.Handle(func(c *grpcrig.Call) error {
		for c.RecvMsg(new(string)) == nil { //nolint:revive // The messages are only to be read.
		}
		down, err := strconv.Atoi(c.Get("down"))
		for ; down > 0 && err == nil; down-- {
			err = c.SendMsg(chunk)
		}
		return err
	})

	return cloud.URL, func(address string) exchange {
		client := grpcrig.Dial(t, address, nil)
		return func(device string, up, down int) error {
			caller := client.With("x-device-id", device, "down", strconv.Itoa(down))
			stream := caller.Start("/fl/Sync", slices.Repeat([]string{chunk}, up)...)
			for range down {
				if err := stream.RecvMsg(new(string)); err != nil {
					return err
				}
			}
			return stream.Wait().Status.Err()
		}
	}
}

// worstError has all devices exchange their chunks at once, and returns the largest error in their times as a share of want.
func worstError(t *testing.T, do exchange, devices, up, down int, want time.Duration) float64 {
	t.Helper()
	errs := make([]float64, devices)
	var all sync.WaitGroup
	for device := range devices {
		all.Go(func() {
			began := time.Now()
			if err := do(strconv.Itoa(device), up, down); err != nil {
				t.Error(err)
			}
			errs[device] = math.Abs(float64(time.Since(began))/float64(want) - 1)
		})
		time.Sleep(time.Millisecond) // The time that devices queue for this test's processor is not the link's.
	}
	all.Wait()
	return slices.Max(errs)
}

func TestRealTransfersTakeTheirSizeOverTheRate(t *testing.T) {
	program.Slow(t)
	if rig.HasRaceDetector() {
		t.Skip("with the race detector, the processor is slower than these links")
	}
	for name, start := range map[string]transport{"HTTP": overHTTP, "gRPC": overGRPC} {
		for _, c := range []struct{ devices, chunksASecond, seconds int }{{1, 1, 2}, {1, 1000, 2}, {1000, 1, 4}} {
			rate := fmt.Sprintf("%dkB/s", c.chunksASecond*len(chunk)/1000)
			t.Run(fmt.Sprintf("%s/%d at %s", name, c.devices, rate), func(t *testing.T) {
				url, through := start(t)
				p := rig.Start(t, rig.Command{Args: []string{"--upstream", url, "--up", rate, "--down", rate, "--latency", "60ms"}})
				do := through(p.Listen)
				chunks, want := c.chunksASecond*c.seconds, time.Duration(c.seconds)*time.Second+60*time.Millisecond

				for direction, sizes := range map[string][2]int{"up": {chunks, 0}, "down": {0, chunks}} {
					worst := math.Inf(1)
					for try := 0; try < 5 && worst > 0.03; try++ { // Other tests may have had the processor.
						worst = worstError(t, do, c.devices, sizes[0], sizes[1], want)
						t.Logf("%s: the worst time is off by %.2f%%", direction, 100*worst)
					}
					if worst > 0.03 {
						t.Errorf("%s: no try was within 3%%", direction)
					}
				}
			})
		}
	}
}
