package flow_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/shelf/memory"
	"github.com/simdc/deviceflow/strategy"
)

// Three devices report at once, and the cloud service hears from them along a rising curve.
func Example() {
	arrivals := make(chan string, 3)
	cloud := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		arrivals <- string(body)
	}))
	defer cloud.Close()

	config := flow.Config{Upstream: flow.URLs{cloud.URL}, Flows: []flow.Flow{{
		ID:    "updates",
		Reply: flow.Ack,
		Round: strategy.Round{Messages: 3},
		Strategy: strategy.Spec{Curves: []strategy.Curve{
			{F: "t", Domain: []strategy.Bound{"0", "1"}, Over: strategy.Duration(100 * time.Millisecond)},
		}},
	}}}
	// Without a Store, messages wait in the folder config.Shelf and survive a restart.
	options := flow.Options{Store: memory.New(), Log: slog.New(slog.DiscardHandler)}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err) //nolint:gocritic // nothing here outlives the process
	}
	ctx, stop := context.WithCancel(context.Background())
	proxy, err := flow.Open(ctx, config, options)
	if err != nil {
		log.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() { proxy.Serve(ctx, listener) })

	for _, update := range []string{"a", "b", "c"} {
		answer, err := http.Post("http://"+listener.Addr().String()+"/v1/update", "text/plain", strings.NewReader(update))
		if err != nil {
			log.Fatal(err)
		}
		answer.Body.Close()
		fmt.Println("device", update, "got", answer.Status)
	}
	for range 3 {
		fmt.Println("the cloud got", <-arrivals)
	}

	stop()
	serving.Wait()
	if err := proxy.Close(); err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// device a got 202 Accepted
	// device b got 202 Accepted
	// device c got 202 Accepted
	// the cloud got a
	// the cloud got b
	// the cloud got c
}

func ExampleConfig_Check() {
	config, err := flow.Parse("flows.yaml", []byte(`upstream: http://127.0.0.1:9000
flows:
  - id: updates
    reply: later
    strategy: {batches: [10]}
`))
	if err == nil {
		err = config.Check()
	}
	fmt.Println(err)
	// Output: flows.yaml:4: flows[0].reply: must be hold or ack, not "later"
}
