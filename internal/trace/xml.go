package trace

import (
	"bufio"
	"encoding/xml"
	"errors"
	"io"
	"regexp"

	"github.com/simdc/deviceflow/internal/sheet"
)

// jmeterColumns are the names that JMeter's CSV has for the attributes in jmeterAttributes.
var (
	jmeterColumns    = []string{"timeStamp", "label", "responseCode", "threadName", "success"}
	jmeterAttributes = []string{"ts", "lb", "rc", "tn", "s"}
)

// jmeterSamples shows the samples in JMeter's XML as rows. A sample within another is part of it.
type jmeterSamples struct {
	file    string
	decoder *xml.Decoder
	sample  xml.StartElement
	line    int
	err     error
}

func openJMeterXML(f File, text *bufio.Reader) (*table, error) {
	r := &jmeterSamples{file: f.Name, decoder: xml.NewDecoder(withoutControls{text})}
	if !r.nextElement() || r.sample.Name.Local != "testResults" {
		return nil, f.fault(errors.New("this XML is not JMeter's results, which are the only XML that is a trace"))
	}
	t := newTable(f.Name, r, jmeterColumns)
	t.known = &layout{name: jmeter, time: "timestamp", kind: events}
	return t, nil
}

func (r *jmeterSamples) nextElement() bool {
	for {
		token, err := r.decoder.Token()
		r.line, _ = r.decoder.InputPos()
		if err != nil {
			r.stop(err)
			return false
		}
		if element, ok := token.(xml.StartElement); ok {
			r.sample = element
			return true
		}
	}
}

func (r *jmeterSamples) Next() bool {
	found := r.err == nil && r.nextElement()
	for found && r.sample.Name.Local == "testResults" { // It comes again where files were joined.
		found = r.nextElement()
	}
	if !found {
		return false
	}
	if err := r.decoder.Skip(); err != nil {
		r.stop(err)
	}
	return r.err == nil
}

// stop records why there are no more samples.
func (r *jmeterSamples) stop(err error) {
	if errors.Is(err, io.EOF) {
		return
	}
	if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok && syntax.Msg == "unexpected EOF" {
		err = sheet.ErrTorn
	}
	r.err = &sheet.Error{File: r.file, Line: r.line, Err: err}
}

func (r *jmeterSamples) Text(column int) string {
	for _, attribute := range r.sample.Attr {
		if attribute.Name.Local == jmeterAttributes[column] {
			return attribute.Value
		}
	}
	return ""
}

func (r *jmeterSamples) Line() int  { return r.line }
func (r *jmeterSamples) Err() error { return r.err }

// controlReference fits what follows the & of a control character. XML forbids those, and JMeter writes them for a binary answer.
var controlReference = regexp.MustCompile(`^#x(?:1?[0-9a-f]|fff[ef]);`)

// withoutControls gives an xml.Decoder a space for each control character. The decoder calls only ReadByte.
type withoutControls struct{ *bufio.Reader }

func (r withoutControls) ReadByte() (byte, error) {
	b, err := r.Reader.ReadByte()
	if b != '&' {
		return b, err
	}
	ahead, _ := r.Peek(len("#xffff;")) // An error comes again at the next byte.
	if reference := controlReference.Find(ahead); reference != nil {
		_, err = r.Discard(len(reference))
		return ' ', err
	}
	return b, err
}
