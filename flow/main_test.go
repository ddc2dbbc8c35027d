package flow_test

import (
	"math/rand/v2"
	"net/http"
	"testing"

	"go.uber.org/goleak"

	"github.com/simdc/deviceflow/internal/rig"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// start returns a recording upstream, and a proxy before it that has the rest of its file from text.
func start(t *testing.T, text string) (*rig.Proxy, *rig.Upstream) {
	t.Helper()
	up := rig.NewUpstream(t)
	return rig.Open(t, file(up.URL, text)), up
}

func file(upstream, text string) string { return "upstream: " + upstream + "\n" + text }

// A path is one of the three ways through the proxy.
type path struct {
	name   string
	flows  string
	status int // of the device's answer, when the upstream's is 200
}

const allMethods = "match: {methods: [GET, HEAD, POST, PUT, PATCH, DELETE, REPORT]}"

var (
	passing = path{"pass", "", http.StatusOK}
	holding = path{"hold", "flows: [{id: f, " + allMethods + ", strategy: {batches: [1]}}]\n", http.StatusOK}
	acking  = path{"ack", "flows: [{id: f, " + allMethods + ", reply: ack, strategy: {batches: [1]}}]\n", http.StatusAccepted}

	allPaths = []path{passing, holding, acking}
	// relaying are the paths on which the device gets the upstream's answer.
	relaying = []path{passing, holding}
)

func each(t *testing.T, paths []path, test func(*testing.T, path)) {
	t.Helper()
	for _, via := range paths {
		t.Run(via.name, func(t *testing.T) {
			t.Parallel()
			test(t, via)
		})
	}
}

// large is well past the size up to which a body is kept in memory.
const large = 700 << 10

// noise returns n bytes of all values.
func noise(n int) string {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(data)
	return string(data)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func sameBytes(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %.600q (%d bytes)\nwant %.600q (%d bytes)", what, got, len(got), want, len(want))
	}
}
