package sheet_test

import (
	"encoding/csv"
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/simdc/deviceflow/internal/sheet"
)

// cells returns the name and size of each row.
func cells(t *testing.T, text string) (rows [][]string, err error) {
	r, err := sheet.Read("t.csv", strings.NewReader(text), name, size)
	for err == nil && r.Next() {
		rows = append(rows, []string{r.Text(r.Index(name)), r.Text(r.Index(size))})
		if x, err := r.Number(r.Index(size)); err == nil && x-x != 0 {
			t.Fatalf("%q is read as %v", r.Text(r.Index(size)), x)
		}
	}
	if err == nil {
		err = r.Err()
	}
	return rows, err
}

// A text is either refused at a line that it has, or gives cells that are the same after being saved
// in another form: with any separator and line ending, a title, or a byte-order mark.
func FuzzTable(f *testing.F) {
	f.Add("name,size\né,1.5\nb,2000\n", uint8(5))
	f.Add("\ufeffSizes\r\n\r\nSize; Device Name;\r\n\"1,5\";\"a \"\"b\"\"\r\nc\";\r\n;;\r\n", uint8(10))
	f.Add("```\rname\tsize\rb\t\r```\r", uint8(31))
	f.Add("\xff\xfen\x00a\x00m\x00e\x00|\x00s\x00i\x00z\x00e\x00\n\x00a\x00|\x001\x00", uint8(16))
	f.Fuzz(func(t *testing.T, text string, form uint8) {
		rows, err := cells(t, text)
		if err != nil {
			lines := 1 + strings.Count(text, "\n") + strings.Count(text, "\r")
			if e, ok := errors.AsType[*sheet.Error](err); !ok || e.File != "t.csv" || e.Line > lines {
				t.Fatalf("got %T %[1]q, want an Error within the file", err)
			}
			return
		}
		rows = slices.DeleteFunc(rows, func(row []string) bool {
			// CSV itself does not keep a carriage return, and a mark promises UTF-8.
			both := row[0] + " " + row[1]
			return strings.Contains(both, "\r") || !utf8.ValidString(both)
		})
		var saved strings.Builder
		preambles := []string{"", "\ufeff", "A title\n\n", "\ufeff\"Sizes, in bytes\"\r\n"}
		saved.WriteString(preambles[form%4])
		w := csv.NewWriter(&saved)
		w.Comma, w.UseCRLF = rune(",;\t|"[form/4%4]), form/16%2 == 1
		_ = w.Write([]string{"Number", "Name", "SIZE"}) // a builder takes everything
		for _, row := range rows {
			_ = w.Write(append([]string{"1"}, row...))
		}
		w.Flush()
		if again, err := cells(t, saved.String()); err != nil || !slices.EqualFunc(rows, again, slices.Equal) {
			t.Fatalf("%q, saved as %q, reads %q (error: %v)", rows, &saved, again, err)
		}
	})
}
