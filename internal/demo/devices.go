package demo

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Devices stand in for a population that sends small updates.
type Devices struct {
	URL         string
	Count       int
	Connections int // that they share
}

// Report has every device send one update, and counts the answers by status.
func (d Devices) Report(ctx context.Context) (map[int]int, error) {
	transport := &http.Transport{MaxIdleConnsPerHost: d.Connections}
	defer transport.CloseIdleConnections()
	var mu sync.Mutex
	answers := map[int]int{}

	devices, sending := errgroup.WithContext(ctx)
	devices.SetLimit(d.Connections)
	for device := 0; device < d.Count && sending.Err() == nil; device++ {
		devices.Go(func() error {
			body := fmt.Sprintf(`{"device": %d, "weights": [0.12, -0.5, 0.33]}`, device)
			request, err := http.NewRequestWithContext(sending, http.MethodPost, d.URL, strings.NewReader(body))
			if err != nil {
				return err
			}
			request.Header.Set("Content-Type", "application/json")
			answer, err := transport.RoundTrip(request)
			if err != nil {
				return fmt.Errorf("device %d: %w", device, err)
			}
			defer answer.Body.Close()
			_, err = io.Copy(io.Discard, answer.Body)
			mu.Lock()
			defer mu.Unlock()
			answers[answer.StatusCode]++
			return err
		})
	}
	return answers, cmp.Or(devices.Wait(), ctx.Err())
}
