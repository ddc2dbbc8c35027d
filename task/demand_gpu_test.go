package task

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestARayTaskIsRefusedAPartOfASecondGPU(t *testing.T) {
	dashboard := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data": {"result": {"result": [{"resources_total": {"CPU": 8, "memory": 8e9, "GPU": 4}}]}}}`)
	}))
	defer dashboard.Close()
	for bundles, want := range map[int]string{1: "<nil>", 3: "one device needs 1.5 GPUs", 4: "<nil>"} {
		some := Task{Ray: dashboard.URL, Fleet: []Entry{{Grade: "g", Devices: 1, BundlesPerDevice: bundles}}}
		some.Bundle.GPU = 0.5
		if _, err := some.Demand(t.Context(), nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%d bundles gave %v, want %s", bundles, err, want)
		}
	}
}
