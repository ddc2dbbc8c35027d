package phones_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/phonerig"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/sim/operator"
)

const mailbox = "/sdcard/Android/data/com.example.app/files/deviceflow"

func TestFromAndroid11AnAppCannotOpenAFolderThatTheShellMade(t *testing.T) {
	t.Parallel()
	lab := phonerig.New(t, phonerig.Sealed, phonerig.Milli)
	for i, want := range []string{"open", "closed"} {
		phone := lab.Phones[i]
		phone.Install("com.example.app", `getExternalFilesDir deviceflow
			if (cd "$dir"); then echo open >"$verdict"; else echo closed >"$verdict"; fi`)
		got := expect.Must(phone.ADB().Run(t.Context(), expect.Patience, "mkdir -p "+mailbox+`
			am start -n com.example.app/.Main --es dir `+mailbox+` --es verdict /data/local/tmp/verdict >/dev/null
			until [ -s /data/local/tmp/verdict ]; do sleep 0.01; done; cat /data/local/tmp/verdict`))
		if strings.TrimSpace(got) != want {
			t.Errorf("on Android %s the folder is %s", phone.Profile.Release, got)
		}
	}
}

// askApp plays one device with an installed app, and returns its data, or else its error.
func askApp(t *testing.T, profile phonerig.Profile, config phones.Config, script string) string {
	lab := phonerig.New(t, profile)
	lab.Phones[0].Install("com.example.app", answering+script)
	config.Grades = []phones.Rule{{Grade: "high"}}
	form := &operator.OnPhone{App: "com.example.app"}
	work := phones.Work{Operators: []operator.Spec{{Run: []string{"here"}, Phone: form}}}
	team, err := cluster(t, lab, config).StartPool(t.Context(), phones.Request{Grade: "high", Phones: 1}, work)
	if err != nil {
		return err.Error()
	}
	defer team.Close(t.Context())
	results, err := play(t.Context(), t, team, 1, 1)
	if err != nil || results[0].err != nil {
		return fmt.Sprint(err, results[0].err)
	}
	return results[0].data
}

func TestAnAppIsAskedThroughTheFolderThatItMakes(t *testing.T) {
	t.Parallel()
	const slowToStart = `sleep 0.3; cd "$(getExternalFilesDir deviceflow)" || exit
		until [ -f question.json ]; do sleep 0.01; done
		answer "$(cat question.json)" heard >answer.tmp; mv answer.tmp answer.json; sleep 100`
	for _, profile := range []phonerig.Profile{phonerig.Sealed, phonerig.Milli, phonerig.Guarded} {
		if got := askApp(t, profile, phones.Config{}, slowToStart); got != `"heard"` {
			t.Errorf("on Android %s the app gave %s", profile.Release, got)
		}
	}
}

func TestAnAppThatMakesNoFolderIsToldHow(t *testing.T) {
	program.Slow(t) // It waits out the whole patience.
	t.Parallel()
	got := askApp(t, phonerig.Stock, phones.Config{Patience: units.Duration(5 * time.Second)}, "sleep 100")
	rig.Contains(t, got, `must call getExternalFilesDir("deviceflow")`)
}
