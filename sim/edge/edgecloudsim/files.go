package edgecloudsim

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge/engine"
)

const fileOrderHint = "the files are the properties, the edge devices and the applications, in that order"

// readText reads a file, and converts it to UTF-8 if it begins with a byte order mark.
func readText(path string) (text []byte, converted bool, err error) {
	data, err := strict.ReadFile(path, engine.MaxFile, "an imported file")
	if err != nil {
		return nil, false, err
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return nil, false, &strict.Error{File: path, Err: err}
	}
	return text, !bytes.Equal(text, data), nil
}

func readProperties(path string, found *findings) (*element, error) {
	data, _, err := readText(path)
	if err != nil {
		return nil, err
	}
	read, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes(data)
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("<")) {
		err = errors.New("this is XML; " + fileOrderHint)
	}
	if err != nil {
		return nil, &strict.Error{File: path, Err: err}
	}
	root := &element{file: &file{path: path, findings: found}}
	lines := linesOfKeys(data)
	for _, key := range read.Keys() {
		e := &element{file: root.file, tag: key, text: []byte(read.GetString(key, ""))}
		if at := lines[key]; len(at) > 0 {
			e.line = at[len(at)-1]
			if len(at) > 1 {
				e.note("it is also on line %d; the last one counts, as in Java", at[0])
			}
		}
		root.children = append(root.children, e)
	}
	return root, nil
}

var keyOfLine = regexp.MustCompile(`^\s*([\w.]+)\s*[=:]`)

// linesOfKeys finds the lines on which each key of a properties file stands, which the library does not tell.
func linesOfKeys(data []byte) map[string][]int {
	lines := map[string][]int{}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if match := keyOfLine.FindSubmatch(line); match != nil {
			key := string(match[1])
			lines[key] = append(lines[key], number)
		}
	}
	return lines
}

const maxDepth = 32

func readXML(path, rootTag string, found *findings) (*element, error) {
	data, converted, err := readText(path)
	if err != nil {
		return nil, err
	}
	decoder := xml.NewDecoder(bytes.NewReader(data))
	decoder.CharsetReader = charset.NewReaderLabel
	if converted { // The byte order mark has settled the encoding, whatever the declaration says.
		decoder.CharsetReader = func(_ string, text io.Reader) (io.Reader, error) { return text, nil }
	}
	document := &element{file: &file{path: path, findings: found}}
	open := []*element{document} // the elements that have started and not ended, the outermost first
	for err == nil {
		var token xml.Token
		token, err = decoder.Token()
		inner := open[len(open)-1]
		switch token := token.(type) {
		case xml.StartElement:
			e := &element{file: document.file, tag: token.Name.Local}
			e.line, _ = decoder.InputPos()
			for _, attribute := range token.Attr {
				if strings.EqualFold(attribute.Name.Local, "name") {
					e.name = strings.TrimSpace(attribute.Value)
				}
			}
			inner.children = append(inner.children, e)
			open = append(open, e)
			if len(open) > maxDepth {
				err = fmt.Errorf("elements are nested deeper than the limit of %d", maxDepth)
			}
		case xml.CharData:
			inner.text = append(inner.text, token...)
		case xml.EndElement:
			open = open[:len(open)-1]
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, &strict.Error{File: path, Err: err}
	}
	if roots := document.all(rootTag); len(roots) == 1 {
		return roots[0], nil
	}
	return nil, &strict.Error{File: path, Err: fmt.Errorf("expected one <%s> element at the top; %s", rootTag, fileOrderHint)}
}
