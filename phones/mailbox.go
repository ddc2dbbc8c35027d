package phones

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/simdc/deviceflow/phones/adb"
)

// mailboxName is the folder, among an app's external files, through which the app is asked.
//
// The shell must never make it, or a folder above it. From Android 11 such a folder belongs to the
// shell, and vold leaves existing folders as they are. Only when the app asks for a missing one does
// vold give it to the app, with a default ACL that opens each new file to both the app and the shell.
const mailboxName = "deviceflow"

// mailboxScript speaks the line protocol for an app, by way of two files in a folder. It takes that
// folder, the app's process, and the seconds that its waits lengthen to.
const mailboxScript = `cd %s || exit
while head -n 1 >question.tmp && [ -s question.tmp ]; do
	mv question.tmp question.json; waits=0
	until [ -f answer.json ]; do
		[ -d /proc/%d ] || [ -f answer.json ] || {
			echo "the app has ended; adb logcat -b crash may say why" >&2; exit 1
		}
		if [ $((waits += 1)) -lt 20 ]; then sleep 0.002; else sleep %v; fi
	done
	{ cat answer.json; echo; } | head -n 1; rm -f question.json answer.json
done`

// launchApp starts the step's app. If the app stands alone, it returns the script that speaks for it.
func (st *step) launchApp(ctx context.Context) (script string, err error) {
	mailbox := "/sdcard/Android/data/" + st.app.name + "/files/" + mailboxName
	remove := adb.Quote("rm", "-rf", mailbox)
	undo, err := st.later(ctx, remove)
	if err != nil {
		return "", err
	}
	st.stops = append(st.stops, func() { st.undo(undo) })
	// A mailbox that was left before a reboot may hold an old question.
	if _, err := st.run(ctx, 0, remove); err != nil {
		return "", err
	}
	target, stop, err := st.app.launch(ctx, "--es", "deviceflow_dir", mailbox)
	if err != nil {
		return "", err
	}
	st.target, st.stops = target, append(st.stops, stop)
	if len(st.form.Binary) > 0 || len(st.form.Script) > 0 {
		return "", nil
	}
	if err := st.awaitMailbox(ctx, mailbox); err != nil {
		return "", err
	}
	wait := 0.004
	if st.meter != nil { // Looking often would add to what is measured.
		wait = 0.1
	}
	return fmt.Sprintf(mailboxScript, adb.Quote(mailbox), target.App, wait), nil
}

func (st *step) awaitMailbox(ctx context.Context, mailbox string) error {
	for began := time.Now(); time.Since(began) < st.patience; {
		// The exit status says nothing before Android 7.
		text, err := st.run(ctx, 0, "if "+adb.Quote("test", "-d", mailbox)+"; then echo made; fi")
		if err != nil || strings.Contains(text, "made") {
			return err
		}
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s did not make its folder within %v; it must call getExternalFilesDir(%q) as it starts",
		st.app.name, st.patience, mailboxName)
}
