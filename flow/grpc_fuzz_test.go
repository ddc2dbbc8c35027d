package flow_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"testing"
)

// FuzzMessagesOfACall sends any bytes as the request of a call, through matching, decompression and a delay. The server must get
// the request's first messages, in order, and all of them if the call succeeds. The proxy must keep nothing.
func FuzzMessagesOfACall(f *testing.F) {
	f.Add(framed(false, trained("a")) + framed(false, hello) + framed(true, trained("b")) + framed(false, ""))
	f.Add(framed(false, trained("a")) + framed(false, trained("b"))[:9])
	f.Add(framed(true, trained(strings.Repeat("x", 200_000))))
	f.Add(framed(false, "\x0a\xff\xff\xff\xff\x0f") + "\x01\x00\x00\x00\x03abc")
	f.Add("\x01\x00\x00\x00\x00" + framed(false, hello))
	f.Fuzz(func(t *testing.T, request string) {
		p, up, _ := startGRPC(t, "limits: {body: 100kB}\n"+trainResults("strategy: {delay: {uniform: {min: 0s, max: 1ms}}}"))
		status := callRaw(t, p, request, "Grpc-Encoding", "gzip").Get("Grpc-Status")
		p.AwaitMetric(bufferedBytes, 0)
		p.AwaitSettled("f")

		var heard []string
		if calls := up.Calls(); len(calls) > 0 {
			heard = calls[0].Heard()
		}
		sent, whole := unframed(request)
		switch {
		case status == "":
			t.Error("the call has ended with no status")
		case status == "0" && (!whole || !slices.Equal(heard, sent)):
			t.Errorf("the call has succeeded, and the server has got %.40q of %.40q", heard, sent)
		case len(heard) > len(sent) || !slices.Equal(heard, sent[:len(heard)]):
			t.Errorf("the server has got %.40q, which is not the start of %.40q", heard, sent)
		}
	})
}

// framed returns a payload as a gRPC message.
func framed(compressed bool, payload string) string {
	flag := byte(0)
	if compressed {
		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		_, _ = io.WriteString(w, payload) // a buffer takes everything
		_ = w.Close()
		flag, payload = 1, zipped.String()
	}
	return string(binary.BigEndian.AppendUint32([]byte{flag}, uint32(len(payload)))) + payload
}

// unframed returns the payloads of a request up to any fault, and whether there is none.
func unframed(request string) (payloads []string, whole bool) {
	for len(request) >= 5 {
		flag, end := request[0], 5+int64(binary.BigEndian.Uint32([]byte(request[1:5])))
		if flag > 1 || end > int64(len(request)) {
			return payloads, false
		}
		payload := []byte(request[5:end])
		if flag == 1 {
			r, err := gzip.NewReader(bytes.NewReader(payload))
			if err == nil {
				payload, err = io.ReadAll(r)
			}
			if err != nil {
				return payloads, false
			}
		}
		payloads, request = append(payloads, string(payload)), request[end:]
	}
	return payloads, request == ""
}
