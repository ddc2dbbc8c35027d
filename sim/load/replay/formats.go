package replay

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/simdc/deviceflow/internal/accesslog"
	"github.com/simdc/deviceflow/internal/recording"
	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
)

const cutShort = "at the end, which is cut short"

func (t *Traffic) readRecording(text []byte) error {
	line := 0
	for entry := range bytes.Lines(text) {
		line++
		if len(bytes.TrimSpace(entry)) == 0 {
			continue
		}
		r, err := recording.Parse(entry)
		if err == nil {
			err = t.add(request{Request: r})
		}
		if torn := !bytes.HasSuffix(entry, []byte("\n")) && !json.Valid(entry); torn && len(t.requests) > 0 {
			t.leftOut[cutShort]++
		} else if err != nil {
			return t.errorAt(line, err)
		}
	}
	return nil
}

func (t *Traffic) readLog(text []byte) error {
	r, err := accesslog.NewReader(strings.TrimSuffix(t.file, ".gz"), bytes.NewReader(text)) // The text has been unzipped.
	if err != nil {
		return err
	}
	const shortestEntry = 40 // bytes
	t.requests = make([]request, 0, min(bytes.Count(text, []byte("\n"))+1, len(text)/shortestEntry))
	headers := logHeaders{}
	bodies := 0
	for r.Next() {
		e := r.Entry()
		next := request{status: e.Status}
		next.Time, next.Target, next.Headers = e.Time, e.Target, headers.of(e)
		next.Method = strings.Clone(e.Method) // The method would otherwise keep its whole line in memory.

		if t.add(next) != nil { // Scanners leave such lines in every public server's log.
			t.leftOut["with a malformed request"]++
		} else if e.Method == http.MethodPost || e.Method == http.MethodPut || e.Method == http.MethodPatch {
			bodies++
		}
	}
	if errors.Is(r.Err(), sheet.ErrTorn) {
		t.leftOut[cutShort]++
	} else if r.Err() != nil {
		return fmt.Errorf("%w; a replay reads a recording, a HAR file or an access log", r.Err())
	}
	if bodies > 0 {
		t.notes = append(t.notes, fmt.Sprintf("A log has no bodies, so %s will be sent without one.", count(bodies, "upload")))
	}
	t.spreadWithinSeconds()
	return nil
}

// logHeaders has the headers for each pair of a user agent and a referer. The many entries that have one pair share them.
type logHeaders map[[2]string][]string

func (known logHeaders) of(e *accesslog.Entry) []string {
	headers, found := known[[2]string{e.UserAgent, e.Referer}]
	if found {
		return headers
	}
	if e.UserAgent != "" {
		headers = append(headers, "User-Agent: "+e.UserAgent)
	}
	if e.Referer != "" {
		headers = append(headers, "Referer: "+e.Referer)
	}
	if len(known) < maxShared {
		known[[2]string{e.UserAgent, e.Referer}] = headers
	}
	return headers
}

// spreadWithinSeconds spaces out the requests that a log has put at the same whole second, which would otherwise come as a burst.
func (t *Traffic) spreadWithinSeconds() {
	if slices.ContainsFunc(t.requests, func(r request) bool { return r.Time.Nanosecond() != 0 }) {
		return
	}
	all, before := map[int64]time.Duration{}, map[int64]time.Duration{}
	for _, r := range t.requests {
		all[r.Time.Unix()]++
	}
	for i := range t.requests {
		second := t.requests[i].Time.Unix()
		t.requests[i].Time = t.requests[i].Time.Add(time.Second * before[second] / all[second])
		before[second]++
	}
}

// A harEntry has the fields of an entry in HAR 1.2 that a replay needs.
type harEntry struct {
	Started string `json:"startedDateTime"`
	Request struct {
		Method   string    `json:"method"`
		URL      string    `json:"url"`
		Headers  []harPair `json:"headers"`
		BodySize int64     `json:"bodySize"`
		PostData struct {
			MimeType string    `json:"mimeType"`
			Text     string    `json:"text"`
			Encoding string    `json:"encoding"`
			Params   []harPair `json:"params"`
		} `json:"postData"`
	} `json:"request"`
	Response struct {
		Status int `json:"status"`
	} `json:"response"`
}

type harPair struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func (t *Traffic) readHAR(text []byte) error {
	if fault, ok := errors.AsType[*strict.Error](strict.CheckJSON(text)); ok {
		return t.errorAt(fault.Line, fault.Err)
	}
	hosts := map[string]bool{}
	for _, entry := range gjson.GetBytes(text, "log.entries").ForEach {
		var e harEntry
		err := json.Unmarshal([]byte(entry.Raw), &e)
		if err == nil {
			err = t.addHAR(&e, hosts)
		}
		if err != nil {
			return t.errorAt(1+bytes.Count(text[:entry.Index], []byte("\n")), err)
		}
	}
	if len(hosts) > 1 {
		t.notes = append(t.notes, fmt.Sprintf("Its requests were for %d hosts. All go to the URL given, with their cookies.", len(hosts)))
	}
	return nil
}

func (t *Traffic) addHAR(e *harEntry, hosts map[string]bool) (err error) {
	scheme, rest, _ := strings.Cut(e.Request.URL, "://")
	if scheme != "http" && scheme != "https" || e.Response.Status == http.StatusSwitchingProtocols {
		t.leftOut["not in HTTP"]++
		return nil
	}
	host, _, _ := strings.Cut(rest, "/")
	hosts[host] = true

	started, err := units.ParseTimestamp(e.Started, time.UTC)
	if err != nil {
		return strict.At("startedDateTime", err)
	}
	r := request{status: e.Response.Status, Request: recording.Request{Time: started, Method: e.Request.Method, Target: e.Request.URL}}
	hasType := false
	for _, h := range e.Request.Headers {
		r.Headers = append(r.Headers, h.Name+": "+h.Value)
		hasType = hasType || strings.EqualFold(h.Name, "Content-Type")
		if strings.EqualFold(h.Name, deviceHeader) {
			r.Device = h.Value
		}
	}
	if r.Body, err = e.body(); err != nil {
		return err
	}
	if len(r.Body) == 0 && e.Request.BodySize > 0 {
		t.leftOut["whose body the file lacks"]++
		return nil
	}
	if mimeType := e.Request.PostData.MimeType; !hasType && mimeType != "" {
		r.Headers = append(r.Headers, "Content-Type: "+mimeType)
	}
	return t.add(r)
}

func (e *harEntry) body() ([]byte, error) {
	data := &e.Request.PostData
	switch {
	case data.Encoding == "base64":
		return base64.StdEncoding.DecodeString(data.Text)
	case data.Text != "" || strings.HasPrefix(data.MimeType, "multipart/"):
		return []byte(data.Text), nil
	}
	var fields []string
	for _, p := range data.Params {
		fields = append(fields, url.QueryEscape(p.Name)+"="+url.QueryEscape(p.Value))
	}
	return []byte(strings.Join(fields, "&")), nil
}
