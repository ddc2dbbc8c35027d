package sheet_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/sheet"
)

var name, size = sheet.Column{"device_name", "name"}, sheet.Column{"size"}

// read returns "name=size " for each row, and then any error.
func read(file, text string) string {
	r, err := sheet.Read(file, strings.NewReader(text), name, size)
	if err != nil {
		return err.Error()
	}
	var rows string
	for r.Next() {
		x, err := r.Number(r.Index(size))
		if err != nil {
			return rows + err.Error()
		}
		rows += fmt.Sprint(r.Text(r.Index(name)), "=", x, " ")
	}
	if r.Err() != nil {
		rows += r.Err().Error()
	}
	return rows
}

func TestATableReadsTheSameHoweverItIsSaved(t *testing.T) {
	const clean, want = "name,size\né,1.5\nb,2000\n", "é=1.5 b=2000 "
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, text := range []string{
		clean, wide, "\ufeff" + clean, "```csv\n" + clean + "```\n",
		strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"),
		"sep=;\nSizes, by name\n\n Device Name ; SIZE ;\né; 1,5;\n;;\n   \nb;2e3;",
		"size\tnote\tname\n1.5\t\té\n2000\t\tb\n",
		"\"name\", \"size\"\n\"é\", \"1.5\"\n\"b\", \"2000\"\n",
	} {
		if got := read("a.csv", text); got != want {
			t.Errorf("%q gives %q", text, got)
		}
	}
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	if _, err := w.Write([]byte(clean)); err != nil || w.Close() != nil || read("a.CSV.GZ", zipped.String()) != want {
		t.Errorf("gzipped, it gives %q", read("a.CSV.GZ", zipped.String()))
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"\n\n":                             "a.csv: the file is empty",
		"title\nname,weight\n":             `a.csv: no header row has the column "size"; line 2 has "name, weight"`,
		`{"name": "a"}`:                    "a.csv: no header row is within the first 50 lines; is this CSV?",
		"name,size,size\n":                 `two columns named "size"`,
		"title\nname,size\na,1\n\nb,1,5\n": "a.csv:5: the row has 3 cells, and the header 2",
		"name,size\na\n":                   "a.csv:2: the row has 1 cells",
		"name,size\na,\n":                  "a.csv:2: size: the cell is empty",
		"name,size\na,NaN\n":               `a.csv:2: size: "NaN" is not a number`,
		"name;size\na;1,234\n":             "thousands separator",
		"name,size\na,1.500\nb,800\n":      `a.csv: size: "1.500" may have a thousands separator`,
		"a,1\nb,2\n":                       "a.csv: the file has no header",
		"name,size\na,1\nb":                "a.csv:3: the last row is cut short",
		"name;size\na;1.234,5\n":           "thousands separator",
		"name;size\na;1,5\nb;4.000\n":      "a.csv:3: size: \"4.000\" has the decimal mark",
		"name,size\na,1\n\"b,2\nc,3\n":     "a.csv:3: ",
		"name,size\n\"" + strings.Repeat("x\n", sheet.MaxRow): "is a quote left open?",
	} {
		if got := read("a.csv", text); !strings.Contains(got, want) {
			t.Errorf("%.60q gives %q, want %q", text, got, want)
		}
	}
}

func TestRowsKeepTheirLinesAmongQuotedOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	text, line := []byte("title\nsize,name\n"), 3
	var want []string
	for size := range 5000 { // many buffers' worth
		cells := []string{"plain", " spaced ", `"a, b"`, "\"two\nlines\"", "\"two\r\nlines\"", strings.Repeat("long", 2000)}
		endings := []string{"\n", "\r\n", "\n\n", "\n,\n"}
		cell := cells[random.IntN(len(cells))]
		row := fmt.Sprint(size, ",", cell, endings[random.IntN(len(endings))])
		want = append(want, fmt.Sprint(line, " ", size, " ", strings.Trim(strings.ReplaceAll(cell, "\r", ""), `" `)))
		text, line = append(text, row...), line+strings.Count(row, "\n")
	}
	r := expect.Must(sheet.Read("a.csv", bytes.NewReader(text), name, size))
	for _, row := range want {
		if !r.Next() {
			t.Fatalf("it stopped before %.40q: %v", row, r.Err())
		} else if got := fmt.Sprint(r.Line(), " ", r.Text(0), " ", r.Text(1)); got != row {
			t.Fatalf("got %.40q, want %.40q", got, row)
		}
	}
}
