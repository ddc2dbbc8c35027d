package results

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	// maxNameBytes is the longest name that the proxy accepts. Only a journal from elsewhere has longer ones.
	maxNameBytes = 1024
	// maxLabel is how many characters of a name a table shows. A UUID fits.
	maxLabel = 40
	// A longer name is shown as labelPrefix of its characters and at least labelDigits of its digest.
	labelPrefix, labelDigits = 14, 8
)

// keptName returns a copy of a name that is safe to keep: it is of bounded size, and does not share memory with its line.
func keptName(name string) string {
	if len(name) > maxNameBytes {
		return abbreviate(name, 2*sha256.Size)
	}
	return strings.Clone(name)
}

// assignLabels gives each device a short label that no other device has.
func assignLabels(devices []Device) {
	taken := map[string]bool{}
	for _, d := range devices {
		taken[d.Name] = true
	}
	for i := range devices {
		d := &devices[i]
		d.Label = d.Name
		if utf8.RuneCountInString(d.Name) <= maxLabel {
			continue
		}
		for digits := labelDigits; taken[d.Label] && digits <= 2*sha256.Size; digits++ {
			d.Label = abbreviate(d.Name, digits)
		}
		taken[d.Label] = true
	}
}

// abbreviate returns the start of a name and so many digits of its digest. The digest tells apart public keys
// and the like, which differ only in their middles.
func abbreviate(name string, digits int) string {
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	return fmt.Sprintf("%.*s…#%s", labelPrefix, name, digest[:digits])
}
