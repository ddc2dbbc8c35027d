package results_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/sim/load/results"
)

func delivered(names ...string) (entries []journal.Entry) {
	for _, name := range names {
		entries = append(entries, entry(name, 1, "delivered", time.Second))
	}
	return entries
}

func labels(s *results.Summary) (all []string) {
	for _, d := range s.ByDevice.Flows[0].Devices {
		all = append(all, d.Label)
	}
	return all
}

func page(t *testing.T, s *results.Summary) string {
	t.Helper()
	var html strings.Builder
	if err := s.Report().WriteHTML(&html); err != nil {
		t.Fatal(err)
	}
	return html.String()
}

func TestACellCountsEachFateWithItsOwnDelays(t *testing.T) {
	s := replay(t,
		entry("a", 2, "dropped", 0), entry("a", 2, "delivered", 4*time.Second), entry("a", 2, "delivered", time.Second),
		entry("a", 1, "failed", 2*time.Second), entry("b", 1, "delivered", -time.Second),
	)
	want := []results.Outcome{
		{Round: 1, Fate: "failed", Messages: 1, Delay: 2000, MinDelay: 2000, MaxDelay: 2000},
		{Round: 2, Fate: "delivered", Messages: 2, Delay: 2500, MinDelay: 1000, MaxDelay: 4000},
		{Round: 2, Fate: "dropped", Messages: 1},
	}
	if got := s.ByDevice.Flows[0].Devices[0].Outcomes; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	rig.Contains(t, text(s), `Devices of f, by round
Device       Round 1                              Round 2
a       failed (2 s)  2 delivered (1 s to 4 s), 1 dropped
b               0 ms                                    –
`)
	rig.Contains(t, page(t, s), `<td class="figure flagged">failed (2 s)</td>`, `<td class="figure">0 ms</td>`)
}

func TestDevicesAreInNaturalOrder(t *testing.T) {
	want := []string{"2", "007", "7", "10", "99999999999999999999999", "a", "a-2", "a-2b", "a-10", "a1", "b"}
	names := slices.Clone(want)
	slices.Reverse(names)
	if got := labels(replay(t, delivered(names...)...)); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLongNamesThatDifferOnlyInTheMiddleStayApart(t *testing.T) {
	for _, padding := range []int{143, 100_000} {
		ends := strings.Repeat("k", padding)
		names := []string{ends + "1" + ends, ends + "2" + ends}
		// A short name may even be the label that a long one would have had.
		names = append(names, labels(replay(t, delivered(names[0])...))[0])
		s := replay(t, delivered(names...)...)
		got := labels(s)
		slices.Sort(got)
		if len(slices.Compact(got)) != 3 || len(slices.MaxFunc(got, strings.Compare)) > 40 {
			t.Errorf("the labels are %q", got)
		}
		if html := page(t, s); strings.Contains(html, names[0]) != (padding == 143) {
			t.Errorf("with names of %d bytes, the page has %d", len(names[0]), len(html))
		}
	}
}

func TestNamesStayText(t *testing.T) {
	s := replay(t, delivered("\x1b[2J", "<script>", "\xfe", "\xff")...)
	if got, want := labels(s), []string{`"\x1b[2J"`, "<script>", `"\xfe"`, `"\xff"`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if html := page(t, s); strings.Contains(html, "<script>") || strings.Contains(html+text(s), "\x1b") {
		t.Errorf("a name is not escaped in\n%s\n%s", text(s), html)
	}
}

func TestALargeJournalIsCutTheSameInAnyOrderAndSaysSo(t *testing.T) {
	var entries []journal.Entry
	for device := range 1005 {
		entries = append(entries, entry(fmt.Sprint(device), 1, "delivered", time.Second))
	}
	for round := 2; round <= 103; round++ {
		entries = append(entries, entry("0", round, "delivered", time.Second))
	}
	s := replay(t, entries...)
	slices.Reverse(entries)
	if !reflect.DeepEqual(s.ByDevice, replay(t, entries...).ByDevice) {
		t.Error("the order of the lines changes the table")
	}
	f := s.ByDevice.Flows[0]
	if len(f.Devices) != 1000 || len(f.Rounds) != 100 || !f.MoreDevices || !f.MoreRounds || f.LeftOut != 5+3 {
		t.Errorf("%d devices and %d rounds are kept, and %d messages left out", len(f.Devices), len(f.Rounds), f.LeftOut)
	}
	rig.Contains(t, text(s),
		"the first 40 of over 1,000 devices, and the first 12 of over 100 rounds. Left out: 1,056 messages.")
	rig.Contains(t, page(t, s),
		"the first 200 of over 1,000 devices, and the first 100 of over 100 rounds. Left out: 808 messages.")
}

func TestEachFlowHasItsOwnTable(t *testing.T) {
	entries := delivered("")
	for i := 10; i > 0; i-- {
		e := entry("a", 1, "delivered", time.Duration(i)*time.Second)
		e.Flow = fmt.Sprint("f", i)
		entries = append(entries, e)
	}
	s := replay(t, entries...)
	for i, f := range s.ByDevice.Flows {
		if o := f.Devices[0].Outcomes[0]; f.Flow != fmt.Sprint("f", i+1) || o.Delay != float64(1000*(i+1)) {
			t.Errorf("flow %d is %+v", i, f)
		}
	}
	for _, text := range []string{text(s), page(t, s)} {
		rig.Contains(t, text, "No table has the 2 messages of flows after the first 8.",
			"No table has the 1 message with no device.",
			"All its messages lie in one round. To get rounds, set")
	}
}

func TestOnlyAJournalWithTheFieldIsReportedByDevice(t *testing.T) {
	s, err := results.Read("", writeJournal(t, journal.Options{}, delivered("a")...))
	if err != nil || s.ByDevice != nil {
		t.Errorf("got %+v (error: %v)", s, err)
	}
	rig.Contains(t, text(replay(t, delivered("")...)), "1 message with no device. Send the header X-Device-Id")
}
