package operator

import (
	"errors"
	"regexp"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
)

// OnPhone is an operator's form on a phone. The Binary or the Script speaks the line protocol.
// If there is neither, the App speaks it, through files.
type OnPhone struct {
	// Binary is a program to push, and its arguments. In its path, {arch} stands for Go's name of the phone's ABI.
	Binary []string `json:"binary,omitempty"`
	// Script is a program of this machine, whose calls of adb go to the phone.
	Script []string `json:"script,omitempty"`
	// Files are pushed beside the binary, or for the script.
	Files []string `json:"files,omitempty"`

	App string `json:"app,omitempty"` // PACKAGE or PACKAGE/ACTIVITY, which is started first
	APK string `json:"apk,omitempty"` // to install it from

	Timeout units.Duration `json:"timeout,omitzero"` // default: the operator's
}

var appName = regexp.MustCompile(`^[A-Za-z]\w*(\.[A-Za-z]\w*)+(/[\w.$]+)?$`)

func (p *OnPhone) check() error {
	switch {
	case p == nil:
		return nil
	case p.APK != "" && p.App == "":
		return strict.Errorf("apk", "needs app, the name of its package")
	case len(p.Binary) > 0 && len(p.Script) > 0, len(p.Binary) == 0 && len(p.Script) == 0 && p.App == "":
		return errors.New("give one of binary, script and app")
	case p.App != "" && !appName.MatchString(p.App):
		return strict.Errorf("app", "expected a package, as in com.example.trainer or com.example.trainer/.Main, not %q", p.App)
	case p.Timeout < 0:
		return strict.Errorf("timeout", "must be positive")
	}
	return nil
}
