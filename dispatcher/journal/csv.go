package journal

import (
	"bufio"
	"errors"
	"path/filepath"
	"strings"

	"github.com/simdc/deviceflow/internal/sheet"
)

func isCSV(path string) bool {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz")) == ".csv"
}

// isTable reports whether a journal that is to be read is a table. A spreadsheet may have saved it as .tsv or .txt.
func isTable(path string) bool {
	r, err := sheet.Open(path, sheet.Column{"format"}, sheet.Column{"fate"})
	if err != nil {
		return isCSV(path)
	}
	defer r.Close()
	return true
}

func csvHeader(written []column) string {
	names := make([]string, len(written))
	for i, c := range written {
		names[i] = c.name
	}
	return strings.Join(names, ",")
}

// checkHeader refuses a CSV file under whose header rows with the written columns would be misread.
func checkHeader(path string, written []column) error {
	text, err := sheet.OpenText(path)
	if err != nil {
		return err
	}
	defer text.Close()
	lines := bufio.NewScanner(text)
	lines.Scan() // a first line that cannot be read is empty, and so is refused below

	var cause string
	switch lines.Text() {
	case csvHeader(written):
		return nil
	case csvHeader(requiredColumns):
		cause = "it was begun without devices, and has no column for them"
	case csvHeader(deviceColumns):
		cause = "it was begun with devices, and they are not asked for now"
	default:
		cause = "its first line is not the header that a journal is written with"
	}
	return &sheet.Error{File: path, Err: errors.New(cause + "; move it aside, or name another file")}
}
