package phonerig

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// From Android 11, an app cannot open a folder that the shell made under Android/data. Modes cannot
// show that here, where both are one user. So apps get paths in a tree of their own, which links only
// to the folders that vold made for them.
const (
	firstPrivateData = 30 // the SDK of Android 11
	// madeByVold marks those folders. New folders inside them do not inherit it.
	madeByVold = fs.ModeSticky
)

// appData returns an app's folder under Android/data, as the shell sees it.
func (p *Phone) appData(name string) string { return p.local("/sdcard/Android/data/" + name) }

// appView turns the shell's paths under Android/data in a text into those that apps see.
func (p *Phone) appView(text string) string {
	if p.Profile.SDK < firstPrivateData {
		return text
	}
	return strings.ReplaceAll(text, p.appData(""), p.root+"/apps/")
}

// resetAppView removes an app's links, since the shell may have replaced the folders that they lead to.
func (p *Phone) resetAppView(name string) {
	if view := p.appView(p.appData(name)); view != p.appData(name) {
		_ = os.RemoveAll(view) // The tree holds only folders and links of this process.
	}
}

// externalFilesDir emulates Context.getExternalFilesDir. Like Android, it has vold make a folder that is
// missing, and leaves one that exists as it is.
func (p *Phone) externalFilesDir(app, name string) (output string, status int) {
	folder := filepath.Join(p.appData(app), "files", name)
	if err := p.prepareAppDir(folder); err != nil {
		return err.Error() + "\n", 1
	}
	return p.appView(folder) + "\n", 0
}

// prepareAppDir does vold's part: it makes a folder that is missing, and lets the app see a folder that vold made.
func (p *Phone) prepareAppDir(folder string) error {
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		if err := errors.Join(os.MkdirAll(folder, 0o700), os.Chmod(folder, 0o700|madeByVold)); err != nil {
			return err
		}
	}
	info, err := os.Stat(folder)
	if err != nil || info.Mode()&madeByVold == 0 {
		return err
	}
	view := p.appView(folder)
	if _, err := os.Stat(view); err == nil {
		return nil
	}
	return errors.Join(os.MkdirAll(filepath.Dir(view), 0o700), os.Symlink(folder, view))
}
