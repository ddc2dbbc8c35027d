package http2

import (
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/simdc/deviceflow/internal/h2"
	"github.com/simdc/deviceflow/internal/wire"
)

// fitsHTTP1 reports whether a request's head can be written as HTTP/1.1. HTTP/2 allows spaces in the method, the target
// and the host, which would end those parts early in HTTP/1.1.
func fitsHTTP1(head h2.Fields) bool {
	return httpguts.ValidHeaderFieldName(head.Get(":method")) && !strings.ContainsAny(head.Get(":path"), " \t") &&
		httpguts.ValidHostHeader(hostOf(head))
}

func hostOf(head h2.Fields) string {
	if authority := head.Get(":authority"); authority != "" {
		return authority
	}
	return head.Get("host")
}

// linesOf returns a request's head as HTTP/1.1 text, without the fields that concern only this hop. A call's names stay in
// lower case. A plain request may go on in HTTP/1.1, whose servers expect the usual letter case, and one Cookie.
func linesOf(head h2.Fields, isCall bool) wire.Lines {
	size := 0
	for i := range head {
		size += len(head[i].Name) + len(": \r\n") + len(head[i].Value)
	}
	lines := append(make(wire.Lines, 0, size), head.Get(":method")...)
	lines = append(append(lines, ' '), head.Get(":path")...)
	lines = append(lines, " HTTP/1.1\r\n"...)
	if isCall {
		lines = lines.Add("host", hostOf(head))
	} else {
		lines = lines.Add("Host", hostOf(head))
	}

	var cookies []string
	for _, f := range head.Regular() {
		switch {
		case f.Name == "host", f.Name == "content-length", f.Name == "expect", f.Name == "proxy-authorization":
		case isCall:
			lines = lines.Add(f.Name, f.Value)
		case f.Name == "cookie":
			cookies = append(cookies, f.Value)
		case f.Name != "te":
			lines = lines.Add(http.CanonicalHeaderKey(f.Name), f.Value)
		}
	}
	if cookies != nil {
		lines = lines.Add("Cookie", strings.Join(cookies, "; "))
	}
	return lines
}

// answerHead returns the start of an answer's head.
func answerHead(status int) h2.Fields {
	return h2.Fields{{Name: ":status", Value: strconv.Itoa(status)}}
}
