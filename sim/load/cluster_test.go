package load_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/internal/rig"
)

func TestSendersTogetherPlayTheWholePlanOnce(t *testing.T) {
	t.Parallel()
	for _, rule := range []string{`{rate: 500, spacing: poisson, dropout: 0.2}`, `availability: a.csv`} {
		play := func(senders ...context.Context) ([]string, int) {
			up := rig.NewUpstream(t)
			test := newTest(t, up.URL+"/{{.Seq}}?d={{.Device}}", rule, 30)
			test.Workload.Request.Body = []byte("{{.UUID}}")
			if senders != nil {
				defer test.ShareAmong(senders...)()
			}
			s := run(t, test)
			if s.OK != len(up.Received()) || s.OK+s.Dropped != 30 || s.Outcome.Severity != dashboards.Good {
				t.Errorf("%s: the service heard %d, and the summary is\n%s", rule, len(up.Received()), describe(s))
			}
			return heard(up), s.Dropped
		}
		alone, dropped := play()
		if shared, _ := play(t.Context(), t.Context(), t.Context()); !slices.Equal(shared, alone) || dropped == 0 {
			t.Errorf("%s: three senders sent %q, and one sent %q", rule, shared, alone)
		}
	}
}

func TestALostSenderFailsTheTestAndStopsTheOthers(t *testing.T) {
	t.Parallel()
	doomed, kill := context.WithCancel(t.Context())
	test := newTest(t, serve(t, func(http.ResponseWriter, *http.Request) { kill() }), `rate: 10`, 0)
	test.Over = time.Hour
	defer test.ShareAmong(t.Context(), doomed)()
	s := run(t, test)
	if !strings.HasPrefix(s.Outcome.Line, "Failed after ") || !strings.Contains(s.Failures[0], "The sender on the node 1 was lost") {
		t.Errorf("the summary is\n%s", describe(s))
	}
}

func TestAnInterruptionReachesEverySender(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	test := newTest(t, serve(t, func(http.ResponseWriter, *http.Request) { interrupt() }), `rate: 10`, 0)
	test.Over = time.Hour
	defer test.ShareAmong(t.Context(), t.Context())()
	if s, err := test.Run(ctx); err != nil || !s.Interrupted || s.Sent == 0 || s.Planned != 36_000 {
		t.Errorf("the summary is %+v (error: %v)", s, err)
	}
}

func TestTheSameSendersPlayEveryTrialOfASearch(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	test := newTest(t, up.URL+"/{{.Seq}}", `rate: 48`, 0)
	test.Find, test.Over = "planned_rate <= 50", 100*time.Millisecond
	defer test.ShareAmong(t.Context(), t.Context())()
	s := run(t, test)
	if requests := heard(up); s.FoundRate == 0 || s.FoundRate > 50 || len(slices.Compact(slices.Clone(requests))) != len(requests) {
		t.Errorf("the service heard %q, and the summary is\n%s", requests, describe(s))
	}
}
