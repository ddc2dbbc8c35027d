package phones

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/simdc/deviceflow/phones/adb"
)

// mailboxName is the folder, among an app's external files, in which the app gets questions and leaves answers.
//
// The shell must never make it, or a folder above it. From Android 11 such a folder belongs to the
// shell, and vold leaves existing folders as they are. Only when the app asks for a missing one does
// vold give it to the app, with a default ACL that opens each new file to both the app and the shell.
const mailboxName = "deviceflow"

// mailboxScript speaks the line protocol for an app, by way of two files in the mailbox. Its arguments are
// the mailbox's path, the app's PID, and the seconds between polls once the first quick polls have failed.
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

// launchApp starts the operator's app. If the operator is only that app, it returns the script that speaks for it.
func (r *runner) launchApp(ctx context.Context) (script string, err error) {
	mailbox := "/sdcard/Android/data/" + r.app.name + "/files/" + mailboxName
	remove := adb.Quote("rm", "-rf", mailbox)
	cleanup, err := r.addCleanup(ctx, remove)
	if err != nil {
		return "", err
	}
	r.stops = append(r.stops, func() { r.runCleanup(cleanup) })
	// A mailbox that was left before a reboot may hold an old question.
	if _, err := r.run(ctx, 0, remove); err != nil {
		return "", err
	}
	target, stop, err := r.app.launch(ctx, "--es", "deviceflow_dir", mailbox)
	if err != nil {
		return "", err
	}
	r.target = target
	r.stops = append(r.stops, stop)
	if len(r.form.Binary) > 0 || len(r.form.Script) > 0 {
		return "", nil
	}
	if err := r.awaitMailbox(ctx, mailbox); err != nil {
		return "", err
	}
	pollSeconds := 0.004
	if r.meter != nil { // Frequent polls would add to what is measured.
		pollSeconds = 0.1
	}
	return fmt.Sprintf(mailboxScript, adb.Quote(mailbox), target.App, pollSeconds), nil
}

// awaitMailbox waits until the app has made its mailbox.
func (r *runner) awaitMailbox(ctx context.Context, mailbox string) error {
	began := time.Now()
	for time.Since(began) < r.timeout {
		// The exit status says nothing before Android 7.
		text, err := r.run(ctx, 0, "if "+adb.Quote("test", "-d", mailbox)+"; then echo made; fi")
		if err != nil || strings.Contains(text, "made") {
			return err
		}
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s did not make its folder within %v; it must call getExternalFilesDir(%q) as it starts",
		r.app.name, r.timeout, mailboxName)
}
