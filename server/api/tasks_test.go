package api_test

import (
	"bytes"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/server/api"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/queue"
)

const tinyTask = `
model_size: 64
operators: [{use: logistic-regression}]
fleet: [{grade: high, dataset: ads, devices: 2, bundles: 1}]
`

const synthetic, fromFile = "datasets: {ads: {synthetic: {}, test_devices: 5}}", "datasets: {ads: {csv: ../d.csv}}"

func TestATaskFromSubmissionToRemoval(t *testing.T) {
	t.Parallel()
	p, _ := start(t)
	rig.Contains(t, p.Call("POST /v1/allocation", tinyTask+synthetic, http.StatusOK),
		`"logical":2,"phones":0`, `"measured":["logical"]`)
	rig.Contains(t, p.Call("GET /v1/tasks", "", http.StatusOK), `{"tasks":[]}`)
	rig.Contains(t, p.Call("POST /v1/tasks?id=a", tinyTask+synthetic, http.StatusCreated),
		`"needs":[{"resource":"cpu","amount":1},{"resource":"memory","amount":1000000000}]`)
	rig.Until(t, "the task succeeds", func() bool {
		var shown queue.Task
		p.Get("/v1/tasks/a", &shown)
		return shown.State == queue.Succeeded
	})
	rig.Contains(t, p.Call("GET /v1/tasks/a/report", "", http.StatusOK), "<html")
	rig.Contains(t, p.Call("GET /v1/tasks/a/source", "", http.StatusOK), tinyTask)
	rig.Contains(t, p.Call("GET /v1/tasks/a/logs?from=1", "", http.StatusOK), `round 1: `, `"next":3,"ended":true`)
	rig.Contains(t, p.Call("POST /v1/tasks/a/stop", "", http.StatusOK), `"state":"succeeded"`)
	rig.Contains(t, p.Call("POST /v1/tasks?id=a", tinyTask+synthetic, http.StatusConflict), `"code":"conflict"`)
	p.AwaitMetric(`deviceflow_resource_capacity{cluster="",grade="",resource="cpu"}`, 4)
	p.Call("DELETE /v1/tasks/a", "", http.StatusNoContent)
	for _, line := range []string{
		"GET /v1/tasks/a", "GET /v1/tasks/a/logs", "GET /v1/tasks/a/model", "POST /v1/tasks/a/stop", "DELETE /v1/tasks/a",
	} {
		p.Call(line, "", http.StatusNotFound)
	}
}

func TestBadTasksAreRefused(t *testing.T) {
	t.Parallel()
	p, _ := start(t)
	for _, test := range []struct {
		line, body string
		status     int
		says       string
	}{
		{"POST /v1/tasks", "", 400, "operators"},
		{"POST /v1/tasks", tinyTask + synthetic + "\npriorty: 1", 400, "task:6"},
		{"POST /v1/tasks", tinyTask + synthetic + "\nbundle: {gpu: 1}", 400, "could never fit, even alone: gpu"},
		{"POST /v1/tasks", tinyTask + synthetic + "\nbundle: {memory: 2}", 400, "write its unit"},
		{"POST /v1/tasks", tinyTask + synthetic + "\nray: ray://head:10001", 400, "Ray's dashboard"},
		{"POST /v1/tasks", tinyTask + synthetic + "\nray: " + rig.Refusing(t), 400, "no Ray dashboard answers"},
		{"POST /v1/tasks", tinyTask + fromFile, 400, "was not uploaded"},
		{"POST /v1/tasks?only_uploaded", tinyTask + fromFile, 400, "leads out of the uploaded folder"},
		{"POST /v1/tasks?dir=nowhere", tinyTask + synthetic, 400, "--files FOLDER"},
		{"POST /v1/tasks", strings.Repeat("#", int(task.MaxFile)+1), 413, "4MiB"},
		{"PUT /v1/resources", "cpu: -1", 400, "cpu"},
		{"PUT /v1/resources", "cores: 1", 400, "cores"},
	} {
		rig.Contains(t, p.Call(test.line, test.body, test.status), test.says)
	}
	rig.Contains(t, p.Call("GET /v1/tasks", "", http.StatusOK), `{"tasks":[]}`)
}

func TestUploadsStayInTheirFolder(t *testing.T) {
	t.Parallel()
	p, _ := start(t)
	for _, test := range []struct {
		dir    string
		fields []string
		says   string
	}{
		{"tasks", []string{"task", "d.csv"}, `"state":"`},
		{"tasks", []string{"task", "../d.csv"}, "relative path"},
		{"tasks", []string{"task", t.TempDir() + "/d.csv"}, "relative path"},
		{"tasks", []string{"task", "d.csv", "./d.csv"}, "twice"},
		{"..", []string{"task", "d.csv"}, "a folder among them"},
		{"tasks", []string{"d.csv"}, "no field"},
	} {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		for _, name := range test.fields {
			text := "device_id,click,site\na,1,x\nb,0,y\n"
			if name == "task" {
				text = tinyTask + fromFile
			}
			_ = form.WriteField(name, text)
		}
		_ = form.Close()
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+p.Admin+"/v1/tasks?dir="+test.dir, &body)
		request.Header = http.Header{"Authorization": {"Bearer " + rig.Token}, "Content-Type": {form.FormDataContentType()}}
		answer, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		text, _ := io.ReadAll(answer.Body)
		_ = answer.Body.Close()
		rig.Contains(t, string(text), test.says)
	}
}

// The tests of the commands cover the client's other calls.
func TestTheClientListsNoPhonesOfAServerThatHasNone(t *testing.T) {
	t.Setenv(api.TokenVariable, rig.Token)
	p, _ := start(t)
	list, err := expect.Must(api.NewClient(p.Admin)).Phones(t.Context())
	if err != nil || list.Phones == nil || len(list.Phones) != 0 {
		t.Errorf("got %+v (error: %v), want an empty list", list, err)
	}
}
