package upstream

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/wire"
)

// IDHeader carries a shaped message's id.
const IDHeader = "X-Deviceflow-Id"

// A Request is what to send. Its slices must stay unchanged until Do returns.
type Request struct {
	Lines wire.Lines
	// ID is sent in IDHeader, unless it is empty.
	ID []byte
	// Upgrade is the protocol to ask for. It may be empty.
	Upgrade []byte

	// The body is Body, or else what Rest reads. Size is its length, or wire.Chunked.
	// If Rest is an [io.Seeker], the body begins at its start, and may be sent twice.
	Body []byte
	Rest io.Reader
	Size int64
	// Abort, if set, makes a Read of Rest that is under way return.
	Abort func()
	// Uplink, if set, is a link that the bytes of Rest must cross on their way to the upstream.
	Uplink *link.Transfer

	// Timeout bounds each wait for the upstream. If Wanted is set, the wait for an answer lasts
	// instead as long as Wanted returns true.
	Timeout time.Duration
	Wanted  func() bool
	// Whole makes [Pool.Deliver] read all of the answer within Timeout, or fail.
	Whole bool
	// Keep, if set, gets the answer that [Pool.Deliver] reads.
	Keep *KeptAnswer
	// Others counts the requests of the same flow that are under way.
	Others int64
}

// appendStart appends the request's head, and its Body. A host that is not empty replaces the device's.
func (r *Request) appendStart(dst []byte, host string) []byte {
	lines := append(wire.Lines(dst), r.Lines...)
	if host != "" {
		// A server takes the host of an absolute target, and ignores the header.
		if _, target := lines.Request(); !bytes.HasPrefix(target, []byte("/")) {
			lines = lines.WithTarget(wire.OriginForm(target))
		}
		lines = lines.Without("Host").Add("Host", host)
	}
	if len(r.ID) > 0 {
		lines = lines.Add(IDHeader, string(r.ID))
	}
	if len(r.Upgrade) > 0 {
		lines = lines.AddUpgrade(r.Upgrade)
	}
	if r.Size == wire.Chunked {
		lines = lines.Add("Transfer-Encoding", "chunked")
	} else if r.lacksLength() {
		lines = lines.AddLength(r.Size)
	}
	return append(lines.End(), r.Body...)
}

// lacksLength reports whether the device has declared no length, and the upstream will want one.
func (r *Request) lacksLength() bool {
	return r.Lines.Get("Content-Length") == nil && (r.Size > 0 || r.expectsBody())
}

// expectsBody reports whether servers expect a length with the request's method, even if the body is empty.
func (r *Request) expectsBody() bool {
	method, _ := r.Lines.Request()
	return string(method) == http.MethodPost || string(method) == http.MethodPut || string(method) == http.MethodPatch
}

// idempotent reports whether sending the request twice has the effect of sending it once (RFC 9110, 9.2.2).
func (r *Request) idempotent() bool {
	switch method, _ := r.Lines.Request(); string(method) {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return false
}

// survivesClose reports whether the request could be sent again, should its connection turn out to have been closed.
func (r *Request) survivesClose() bool {
	return r.Rest == nil && (wire.SeesAcknowledgements || r.idempotent())
}

// rewind reports whether the body can be sent again, and prepares it for that.
func (r *Request) rewind() bool {
	seeker, ok := r.Rest.(io.Seeker)
	if !ok {
		return r.Rest == nil
	}
	_, err := seeker.Seek(0, io.SeekStart)
	return err == nil
}

// Redirect returns a request's lines with the target that a Location header gives. It returns nil if
// that is not another path on the same upstream, since no other host may get a device's credentials.
func (p *Pool) Redirect(lines wire.Lines, location string) wire.Lines {
	_, target := lines.Request()
	from, badTarget := url.ParseRequestURI(string(wire.OriginForm(target)))
	to, badLocation := url.Parse(location)
	if location == "" || badTarget != nil || badLocation != nil || to.Opaque != "" {
		return nil
	}
	deviceHost := string(lines.Get("Host"))
	names := append(strings.Split(p.address.Hosts, ","), cmp.Or(p.address.Host, deviceHost))
	if to.Host != "" && !slices.ContainsFunc(names, func(name string) bool { return plainHost(name) == plainHost(to.Host) }) {
		return nil
	}
	next := strings.ReplaceAll(from.ResolveReference(to).RequestURI(), " ", "%20")
	if next == from.RequestURI() {
		return nil
	}
	return lines.WithTarget([]byte(next))
}

// plainHost spells a host without the ports that a URL may leave out.
func plainHost(hostPort string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(hostPort), ":80"), ":443")
}
