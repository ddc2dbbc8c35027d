package edgecloudsim

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge/engine"
)

// An element is a node of an XML file. A properties file is read as one element, with a child for each key.
// Its methods record faults and go on with a harmless value, so that values can be read without a check after each.
type element struct {
	file *file
	tag  string
	// name is the value of the attribute "name".
	name string
	text []byte
	// line is 0 for a properties file as a whole.
	line     int
	children []*element
	// used says that the element has been read.
	used bool
	// missing marks the stand-in for an element that was not there, which has been reported and can have no further fault.
	missing bool
}

type file struct {
	path string
	*findings
}

func (e *element) locate(format string, args ...any) *strict.Error {
	return &strict.Error{File: e.file.path, Line: e.line, Path: fmt.Sprintf("%.60s", e.tag), Err: fmt.Errorf(format, args...)}
}

// fail records an obstacle at the element.
func (e *element) fail(format string, args ...any) {
	if !e.missing {
		e.file.add(e.locate(format, args...))
	}
}

// note records something about the element that the user should know, and that is no obstacle.
func (e *element) note(format string, args ...any) { e.file.note("%v", e.locate(format, args...)) }

// all returns the children with a tag, in any letter case.
func (e *element) all(tag string) (found []*element) {
	for _, child := range e.children {
		if strings.EqualFold(child.tag, tag) {
			found = append(found, child)
		}
	}
	return found
}

func (e *element) has(tag string) bool { return len(e.all(tag)) > 0 }

// child returns the only child with a tag. If there is not exactly one, it fails.
func (e *element) child(tag string) *element {
	found := e.all(tag)
	if len(found) == 0 {
		e.fail("%s is missing", tag)
		return &element{file: e.file, missing: true}
	}
	if len(found) > 1 {
		found[1].fail("it is given twice")
	}
	found[0].used = true
	return found[0]
}

// each returns the children with a tag, of which there must be some.
func (e *element) each(tag string) []*element {
	found := e.all(tag)
	if len(found) == 0 {
		e.fail("it has no <%s>", tag)
	}
	for _, child := range found {
		child.used = true
	}
	return found
}

func (e *element) value() string { return strings.TrimSpace(string(e.text)) }

// isZero reports whether the element holds the number 0, with which the files switch a setting off.
func (e *element) isZero() bool {
	x, err := strconv.ParseFloat(e.value(), 64)
	return err == nil && x == 0
}

// sets reports whether there is a child with a tag and with a value other than 0. The child does not count as read.
func (e *element) sets(tag string) bool {
	found := e.all(tag)
	return len(found) > 0 && !found[0].isZero()
}

// largest keeps every time and size within what a scenario allows.
const largest = 1e12

// within reads the child with a tag as a number from least to most. After a fault it returns NaN, which fails
// every later comparison, so that one fault is not reported as several.
func (e *element) within(tag string, least, most float64) float64 {
	child := e.child(tag)
	x, err := strconv.ParseFloat(child.value(), 64)
	if err != nil || !(x >= least && x <= most) {
		child.fail("%.40q is not a number from %g to %g", child.value(), least, most)
		return math.NaN()
	}
	return x
}

func (e *element) number(tag string) float64 { return e.within(tag, 0, largest) }

// optional is like number, but returns zero if there is no such child.
func (e *element) optional(tag string) float64 {
	if !e.has(tag) {
		return 0
	}
	return e.number(tag)
}

// defaulted is like optional, for a value that bears on the result: the zero is said aloud.
func (e *element) defaulted(tag string) float64 {
	if !e.has(tag) {
		e.file.note("%s: %s is missing, and is taken as 0", e.file.path, tag)
	}
	return e.optional(tag)
}

var thousandsPoint = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)

// amount is like within, for a value that is usually large and whole, where 10.000 could mean ten or ten thousand.
func (e *element) amount(tag string, least, most float64) float64 {
	if child := e.child(tag); thousandsPoint.MatchString(child.value()) {
		child.fail("the point in %s could be decimal or mark the thousands; write %s or %s0",
			child.value(), strings.ReplaceAll(child.value(), ".", ""), child.value())
		return math.NaN()
	}
	return e.within(tag, least, most)
}

// whole reads the child with a tag as a whole number. It returns least, and false, after a fault.
func (e *element) whole(tag string, least int) (int, bool) {
	x := e.amount(tag, float64(least), math.MaxInt32)
	if math.IsNaN(x) {
		return least, false
	}
	if x != math.Trunc(x) {
		e.child(tag).fail("%g is not a whole number", x)
		return least, false
	}
	return int(x), true
}

// count reads the child with a tag as a whole number above zero. It returns 0 after a fault.
func (e *element) count(tag string) int {
	if n, ok := e.whole(tag, 1); ok {
		return n
	}
	return 0
}

func (e *element) percent(tag string) engine.Share { return engine.Share(e.within(tag, 0, 100) / 100) }

// list reads the child with a tag as names separated by commas, of which there must be some. It leaves out repeats.
func (e *element) list(tag string) []string {
	child := e.child(tag)
	var names engine.Names
	for name := range strings.SplitSeq(child.value(), ",") {
		_ = names.Declare(strings.TrimSpace(name)) // It refuses just what is to be left out.
	}
	if len(names.List) == 0 {
		child.fail("it names nothing")
	}
	return names.List
}

func seconds(s float64) engine.Duration { return engine.Duration(engine.FromSeconds(s)) }
