package http1

import (
	"io"
	"net/http"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/relay"
)

func (c *connection) Send(f *relay.Forwarding) (status int, err error) {
	f.Request.Wanted = c.present
	if !c.request.Body.Complete() {
		f.Request.Abort = c.wire.Abort
	}
	if len(c.request.Upgrade) > 0 && !c.request.Shaped() {
		c.offerUpgrade(&f.Request)
	}
	c.loadedBeforeSend = c.request.Body.Loaded()

	if c.exchange, err = f.To.Do(&f.Request); err != nil {
		return 0, err
	}
	f.Began = c.exchange.Sent
	return c.exchange.Answer.Status, nil
}

// CopyAnswer closes the exchange as early as it can. For a short answer, that is before the device has the answer.
func (c *connection) CopyAnswer() error {
	x := c.exchange
	c.exchange = nil
	answer, body := &x.Answer, x.Body
	c.out = append(c.out[:0], answer.Lines...)
	if answer.Status >= http.StatusMultipleChoices && !c.request.Body.Complete() {
		c.closeAfter = true // the upstream may well leave the rest of the body unread
	}

	// Over a link, the download may take long. It must not count as the upstream's time, or keep a place of the dispatcher's.
	downloadLater := c.request.Link() != nil && c.request.Shaped() && x.AwaitUpload()
	data, arrived := body.Arrived()
	switch {
	case answer.Status == http.StatusSwitchingProtocols:
		c.switchProtocols(x)
	case !arrived && downloadLater:
		c.exchange = x
		return nil
	case !arrived:
		c.streamAnswer(answer, body)
	case !x.Uploaded():
		// Closing the exchange could break off the device's connection, so the answer must leave first.
		c.appendBody(data)
		c.flush()
	default:
		c.appendBody(data)
		c.unflushed = true
	}
	return x.Close()
}

func (c *connection) EndAnswer() {
	if c.unflushed {
		c.unflushed = false
		c.flush()
	}
	if x := c.exchange; x != nil {
		c.exchange = nil
		c.streamAnswer(&x.Answer, x.Body)
		_ = x.Close() // the request's result has been reported
	}
}

// streamAnswer passes on an answer whose body is still arriving.
func (c *connection) streamAnswer(answer *wire.Head, body *wire.Body) {
	lengthUnknown := answer.Length < 0
	chunked := lengthUnknown && !c.head.HTTP10
	if chunked {
		c.out = c.out.Add("Transfer-Encoding", "chunked")
	} else if lengthUnknown {
		c.closeAfter = true // an HTTP/1.0 device learns of the end by the close
	}
	c.endHead()
	stream := func(to io.Writer) error { return wire.Stream(to, c.presence.beginAnswer(c.out), body, chunked) }
	if err := link.WriteOver(c.downlink(), c.wire, stream); err != nil {
		c.Reset() // so that the device does not take part of an answer for all of it
	}
}
