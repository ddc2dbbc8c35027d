package journal

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/simdc/deviceflow/internal/sheet"
)

// DeviceText returns a device's name as text that is safe to print, and that no other name shares.
// An ordinary name stays as it is. Any other becomes a quoted string, with Go's escapes.
func DeviceText(name string) string {
	unprintable := func(r rune) bool { return !strconv.IsPrint(r) }
	ordinary := utf8.ValidString(name) && !strings.ContainsFunc(name, unprintable) &&
		strings.TrimSpace(name) == name && !strings.HasPrefix(name, `"`)
	if ordinary {
		return name
	}
	return strconv.Quote(name)
}

// formatDevice returns a name as a line holds it. In CSV it also quotes what a spreadsheet would take for a formula,
// since the usual apostrophe could not be told from one that begins a name.
func formatDevice(name string, csv bool) string {
	if csv && sheet.AsText(name) != name {
		return strconv.Quote(name)
	}
	return DeviceText(name)
}

// parseDevice undoes formatDevice.
func parseDevice(text string) string {
	if !strings.HasPrefix(text, `"`) {
		return text
	}
	name, err := strconv.Unquote(text)
	if err != nil {
		return text // another program wrote it
	}
	return name
}
