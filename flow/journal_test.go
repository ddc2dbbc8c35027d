package flow_test

import (
	"fmt"
	"maps"
	"net/http"
	"testing"

	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/internal/rig"
)

func TestAJournalNamesDevicesOnlyIfAsked(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]map[string]string{
		"%s":                        {"acked": "", "held": ""},
		"{file: %s, devices: true}": {"acked": "phone-1", "held": "phone-2"},
	} {
		up, path := rig.NewUpstream(t), t.TempDir()+"/journal.jsonl"
		p := rig.Open(t, "upstream: "+up.URL+"\njournal: "+fmt.Sprintf(setting, path)+`
flows:
  - {id: acked, match: {path: /acked}, reply: ack, strategy: {delay: 300ms}}
  - {id: held, device: {json: id}, strategy: {batches: [1]}}`)
		p.Say(rig.Request("POST /acked", "", "X-Device-Id: phone-1")).Answer(http.StatusAccepted)
		p.Say(rig.Request("POST /held", `{"id": "phone-2"}`)).Answer(http.StatusOK)
		p.Await("acked", rig.Counts{Received: 1, Delivered: 1})
		p.Await("held", rig.Counts{Received: 1, Delivered: 1})
		p.Stop()

		got := map[string]string{}
		_, err := journal.Read(path, func(e *journal.Entry) { got[e.Flow] = e.Device })
		if err != nil || !maps.Equal(got, want) {
			t.Errorf("journal: %s names %v (error: %v), want %v", setting, got, err, want)
		}
	}
}
