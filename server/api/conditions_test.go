package api_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/certs"
	"github.com/simdc/deviceflow/internal/rig/expect"
)

func TestAStaleCallerChangesNothing(t *testing.T) {
	t.Parallel()
	p := rig.Open(t, "upstream: "+rig.Refusing(t))
	call := func(method, batch, condition string, status int) (etag string) {
		t.Helper()
		admin := expect.Must(rig.Dial(p.Admin))
		defer admin.Close()
		body := "strategy: {batches: [" + batch + "]}"
		answer, err := admin.RoundTrip(rig.Request(method, body, "Authorization: Bearer "+rig.Token, condition))
		if err != nil || answer.Status != status {
			t.Fatalf("%s with %s: got %+v (error: %v), want %d", method, condition, answer, err, status)
		}
		return answer.Header.Get("ETag")
	}
	const put, remove = "PUT /v1/flows/f", "DELETE /v1/flows/f"
	call(put, "1", "If-Match: *", http.StatusPreconditionFailed)
	first := call(put, "1", "If-None-Match: *", http.StatusCreated)
	call(put, "2", "If-None-Match: *", http.StatusPreconditionFailed)
	second := call(put, "2", `If-Match: "other", `+first, http.StatusOK)
	for _, method := range []string{put, remove, remove + "?force=true"} {
		call(method, "3", "If-Match: "+first, http.StatusPreconditionFailed)
		call(method, "3", "If-Match: W/"+second, http.StatusPreconditionFailed)
	}
	if s := p.Status("f"); s.ETag != second || s.Config.Strategy.Batches[0] != 2 {
		t.Errorf("the flow is %+v, want the tag %s", s, second)
	}
	call(remove+"/failed", "", "If-Match: "+first, http.StatusPreconditionFailed)
	call(remove, "", "If-Match: "+second, http.StatusNoContent)

	call(put, "2", "If-None-Match: *", http.StatusCreated) // It has the same settings, and is another flow.
	call(remove, "", "If-Match: "+second, http.StatusPreconditionFailed)
}

func TestOnlyFilesInTheNamedFolderAreRead(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	allowed, secret := filepath.Join(dir, "allowed"), filepath.Join(dir, "secret")
	expect.Must(0, os.Mkdir(allowed, 0o700))
	expect.Must(0, os.WriteFile(secret, []byte("password=hunter2\n"), 0o600))
	expect.Must(0, os.WriteFile(filepath.Join(allowed, "trace.csv"), []byte("time\n0\n1\n2\n"), 0o600))
	expect.Must(0, os.Symlink(secret, filepath.Join(allowed, "link")))
	const top, traced = "upstream: https://cloud.test\n", "{round: {messages: 5}, strategy: {trace: %q}}"
	p := rig.Open(t, top+"files: "+allowed)

	calls := map[string][]string{"POST /v1/tasks": {
		"{id: t, datasets: {d: {csv: %q}}}", "{id: t, files: [%q]}", "{id: t, strategy: {availability: %q}}",
	}}
	for _, line := range []string{"PUT /v1/flows/f", "POST /v1/plan"} {
		calls[line] = []string{
			traced, "{strategy: {availability: %q}}", "{preset: %q, strategy: {delay: 1s}}",
			"{drop_reply: {body_file: %q}, strategy: {dropout: 1}}", "{upstream_tls: {ca: %q}, strategy: {delay: 1s}}",
		}
	}
	for line, bodies := range calls {
		for _, body := range bodies {
			for _, path := range []string{secret, allowed + "/../secret", "../secret", "./link", secret + ".missing"} {
				_, answer, err := p.Try(line, fmt.Sprintf(body, path))
				if err != nil || !strings.Contains(answer, "the API reads no other file") || strings.Contains(answer, "hunter2") {
					t.Errorf("%s "+body+": got %s (error: %v)", line, path, answer, err)
				}
			}
		}
	}
	p.Call("PUT /v1/flows/f", fmt.Sprintf(traced, "trace.csv"), http.StatusCreated)
	p.Call("PUT /v1/flows/f", fmt.Sprintf(traced, filepath.Join(allowed, "trace.csv")), http.StatusOK)
	rig.Contains(t, rig.Open(t, top).Call("PUT /v1/flows/f", fmt.Sprintf(traced, secret), http.StatusBadRequest), "--files FOLDER")
}

func TestSecretsInTheNamedFolderAreNotGivenAway(t *testing.T) {
	t.Parallel()
	keys := certs.New(t)
	dir := filepath.Dir(keys.Key)
	for _, name := range []string{"notes.txt", ".env"} {
		expect.Must(0, os.WriteFile(filepath.Join(dir, name), []byte("hunter2: hunter2\n"), 0o600))
	}
	expect.Must(0, os.WriteFile(filepath.Join(dir, "users.csv"), []byte("created,password\n1809000000,hunter2\n"), 0o600))
	p := rig.Open(t, fmt.Sprintf("upstream: https://cloud.test\nupstream_tls: {cert: %q, key: %q}\nfiles: %q\nshelf: %q\njournal: %q",
		keys.Cert, keys.Key, dir, filepath.Join(dir, "shelf"), filepath.Join(dir, "journal.jsonl")))
	const traceWith = "{round: {messages: 5}, strategy: {trace: {file: users.csv, %s}}}"
	const bodyFile = "{drop_reply: {body_file: %q}, strategy: {dropout: 1}}"
	for body, want := range map[string]string{
		"{round: {messages: 5}, strategy: {trace: notes.txt}}": "strategy.trace: no header row of the file",
		fmt.Sprintf(traceWith, "value: password, kind: rate"):  "users.csv:2: password: ",
		fmt.Sprintf(traceWith, "where: password=x"):            "there is no row where",
		"{strategy: {availability: notes.txt}}":                "no header row of the file",
		"{preset: notes.txt, strategy: {delay: 1s}}":           "is not a valid preset",
		fmt.Sprintf(bodyFile, ".env"):                          "may hold secrets",
		fmt.Sprintf(bodyFile, "shelf/pebble/LOCK"):             "may hold secrets",
		fmt.Sprintf(bodyFile, "journal.jsonl"):                 "may hold secrets",
		fmt.Sprintf(bodyFile, keys.Key):                        "may hold secrets",
	} {
		for _, line := range []string{"PUT /v1/flows/f", "POST /v1/plan"} {
			if _, answer, _ := p.Try(line, body); !strings.Contains(answer, want) || strings.Contains(answer, "hunter2") {
				t.Errorf("%s %s: got %s, want %q", line, body, answer, want)
			}
		}
	}
}
