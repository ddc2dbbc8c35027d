package edgecloudsim

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge/engine"
)

// An element is a node of an XML file. A properties file is read as one element, with a child for each key.
type element struct {
	file *file
	tag  string
	// name is the value of the attribute "name".
	name string
	text []byte
	// line is 0 in a properties file.
	line     int
	children []*element
}

// A file keeps its first error, so that its values can be read without a check after each.
type file struct {
	path string
	err  error
}

// fail records an error at the element, unless its file already has one.
func (e *element) fail(format string, args ...any) {
	if e.file.err == nil {
		e.file.err = &strict.Error{File: e.file.path, Line: e.line, Path: e.tag, Err: fmt.Errorf(format, args...)}
	}
}

const fileOrderHint = "the files are the properties, the edge devices and the applications, in that order"

func readProperties(path string) (*element, error) {
	data, err := strict.ReadFile(path, engine.MaxFile, "an imported file")
	if err != nil {
		return nil, err
	}
	var read *properties.Properties
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		read, err = (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes(data)
	}
	if err == nil && bytes.HasPrefix(data, []byte("<")) {
		err = errors.New("this is XML; " + fileOrderHint)
	}
	if err != nil {
		return nil, &strict.Error{File: path, Err: err}
	}
	root := &element{file: &file{path: path}}
	for _, key := range read.Keys() {
		root.children = append(root.children, &element{file: root.file, tag: key, text: []byte(read.GetString(key, ""))})
	}
	return root, nil
}

const maxDepth = 32

func readXML(path, rootTag string) (*element, error) {
	data, err := strict.ReadFile(path, engine.MaxFile, "an imported file")
	if err != nil {
		return nil, err
	}
	decoder := xml.NewDecoder(bytes.NewReader(data))
	decoder.CharsetReader = charset.NewReaderLabel
	document := &element{file: &file{path: path}}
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

// all returns the children with a tag, in any letter case.
func (e *element) all(tag string) (found []*element) {
	for _, child := range e.children {
		if strings.EqualFold(child.tag, tag) {
			found = append(found, child)
		}
	}
	return found
}

// child returns the only child with a tag. If there is not exactly one, it fails and returns an empty element.
func (e *element) child(tag string) *element {
	switch found := e.all(tag); len(found) {
	case 0:
		e.fail("%s is missing", tag)
	case 1:
		return found[0]
	default:
		found[1].fail("it is given twice")
	}
	return &element{file: e.file}
}

// each returns the children with a tag, of which there must be some.
func (e *element) each(tag string) []*element {
	found := e.all(tag)
	if len(found) == 0 {
		e.fail("it has no <%s>", tag)
	}
	return found
}

// largest keeps every time and size within what a scenario allows.
const largest = 1e12

// within reads the child with a tag as a number from least to most.
func (e *element) within(tag string, least, most float64) float64 {
	child := e.child(tag)
	x, err := strconv.ParseFloat(strings.TrimSpace(string(child.text)), 64)
	if err != nil || !(x >= least && x <= most) {
		child.fail("%.40q is not a number from %g to %g", bytes.TrimSpace(child.text), least, most)
		return least
	}
	return x
}

func (e *element) number(tag string) float64 { return e.within(tag, 0, largest) }

// optional is like number, but returns zero if there is no such child.
func (e *element) optional(tag string) float64 {
	if len(e.all(tag)) == 0 {
		return 0
	}
	return e.number(tag)
}

func (e *element) whole(tag string, least float64) int {
	x := e.within(tag, least, math.MaxInt32)
	if x != math.Trunc(x) {
		e.child(tag).fail("%g is not a whole number", x)
	}
	return int(x)
}

func (e *element) percent(tag string) engine.Share { return engine.Share(e.within(tag, 0, 100) / 100) }

// list reads the child with a tag as names separated by commas.
func (e *element) list(tag string) (names []string) {
	for name := range strings.SplitSeq(string(e.child(tag).text), ",") {
		name = strings.TrimSpace(name)
		if name != "" {
			names = append(names, name)
		}
	}
	return names
}

func seconds(s float64) engine.Duration { return engine.Duration(engine.FromSeconds(s)) }
