package main_test

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/program"
)

// A blank reads as any bytes at all.
type blank struct{}

func (blank) Read(p []byte) (int, error) { return len(p), nil }

// serveBytes takes any upload, and answers with as many bytes as the query says.
func serveBytes(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	size, _ := strconv.ParseInt(r.URL.RawQuery, 10, 64)
	_, _ = io.CopyN(w, blank{}, size)
}

// exchange has a device send and receive some bytes, and returns how long that took.
func exchange(client *http.Client, address string, device int, up, down int64) (time.Duration, error) {
	request, err := http.NewRequest(http.MethodPost, fmt.Sprintf("http://%s/?%d", address, down), io.LimitReader(blank{}, up))
	if err != nil {
		return 0, err
	}
	request.ContentLength = up
	request.Header.Set("X-Device-Id", strconv.Itoa(device))

	began := time.Now()
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	got, err := io.Copy(io.Discard, response.Body)
	if err == nil && got != down {
		err = fmt.Errorf("got %d bytes with status %d, want %d", got, response.StatusCode, down)
	}
	return time.Since(began), err
}

// worstError has all devices exchange their bytes at once, and returns the largest error in their times as a share of want.
func worstError(t *testing.T, client *http.Client, address string, devices int, up, down int64, want time.Duration) float64 {
	t.Helper()
	strays := make([]float64, devices)
	var all sync.WaitGroup
	for device := range devices {
		all.Go(func() {
			took, err := exchange(client, address, device, up, down)
			if err != nil {
				t.Error(err)
			}
			strays[device] = math.Abs(float64(took)/float64(want) - 1)
		})
		time.Sleep(500 * time.Microsecond) // The time that connections queue to be accepted is not the link's.
	}
	all.Wait()
	return slices.Max(strays)
}

func TestRealTransfersTakeTheirSizeOverTheRate(t *testing.T) {
	program.Slow(t)
	cloud := httptest.NewServer(http.HandlerFunc(serveBytes))
	defer cloud.Close()

	for _, c := range []struct {
		devices       int
		rate, seconds int64
	}{{1, 100e3, 2}, {1, 100e6, 2}, {1000, 100e3, 4}} {
		rate := fmt.Sprintf("%dB/s", c.rate)
		p := rig.Start(t, rig.Command{Args: []string{"--upstream", cloud.URL, "--up", rate, "--down", rate, "--latency", "60ms"}})
		client := &http.Client{Transport: &http.Transport{}}
		size, want := c.rate*c.seconds, time.Duration(c.seconds)*time.Second+60*time.Millisecond

		for direction, sizes := range map[string][2]int64{"up": {size, 0}, "down": {0, size}} {
			stray := math.Inf(1)
			for try := 0; try < 3 && stray > 0.03; try++ { // Other tests may have had the processor.
				stray = worstError(t, client, p.Listen, c.devices, sizes[0], sizes[1], want)
			}
			t.Logf("%d devices at %s %s: the worst is off by %.2f%%", c.devices, rate, direction, 100*stray)
			if stray > 0.03 {
				t.Error("that is over 3%")
			}
		}
		client.CloseIdleConnections()
		p.Stop()
	}
}
