package trace

import (
	"encoding/xml"
	"errors"
	"io"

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

func openJMeterXML(f File, text io.Reader) (*table, error) {
	r := &jmeterSamples{file: f.Name, decoder: xml.NewDecoder(text)}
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
	if r.err != nil || !r.nextElement() {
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
