package runner_test

import (
	"maps"
	"net/http"
	"sync"
	"testing"

	"github.com/simdc/deviceflow/task/internal/tasktest"
	"github.com/simdc/deviceflow/task/runner"
)

// identifiers are the two headers by which a service can spot a repeat.
type identifiers struct{ key, id string }

// deliveredIn runs a task that drops half of its messages. It returns what a service got, by message name.
func deliveredIn(t *testing.T, runID string) map[string]identifiers {
	t.Helper()
	var mu sync.Mutex
	got := map[string]identifiers{}
	url := ownService(t, 0, func(r *http.Request) int {
		mu.Lock()
		defer mu.Unlock()
		name := r.Header.Get("X-Message-Name")
		got[name] = identifiers{r.Header.Get("Idempotency-Key"), r.Header.Get("X-Deviceflow-Id")}
		return http.StatusNoContent
	})
	job := tasktest.Small(t, url, "rounds=1", "operators=[{use: payload}]", "strategy={batches: [1], dropout: 0.5}")
	if _, err := runner.Run(t.Context(), job, runner.Options{RunID: runID}); err != nil {
		t.Fatal(err)
	}
	mu.Lock()
	defer mu.Unlock()
	if len(got) < 30 || len(got) > 70 {
		t.Fatalf("%d of 100 messages came", len(got))
	}
	return got
}

func TestASecondRunHasNewKeysAndTheSameDrops(t *testing.T) {
	first, second := deliveredIn(t, ""), deliveredIn(t, "")
	if !maps.EqualFunc(first, second, func(a, b identifiers) bool { return a.key != b.key && a.id != b.id }) {
		t.Errorf("the first run delivered %v, and the second %v", first, second)
	}
}

func TestARunThatIsGivenItsIDKeepsItsKeys(t *testing.T) {
	first, second := deliveredIn(t, "RUN"), deliveredIn(t, "RUN")
	if !maps.Equal(first, second) {
		t.Errorf("the first attempt delivered %v, and the second %v", first, second)
	}
	for name, got := range first {
		if got.key != "RUN/"+name {
			t.Errorf("message %s has the key %s", name, got.key)
		}
	}
}
