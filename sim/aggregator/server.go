package aggregator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/simdc/deviceflow/sim/operator"
)

// A Server serves an aggregator, and runs its timer.
type Server struct {
	aggregator *Aggregator
	listener   net.Listener
	http       fasthttp.Server
	open       context.Context
	stop       context.CancelFunc
	running    sync.WaitGroup

	mu sync.Mutex
	// written is the model that was last asked for, and text returns its JSON.
	written *operator.Model
	text    func() []byte
}

// Serve serves l until [Server.Close].
func (a *Aggregator) Serve(l net.Listener) *Server {
	s := &Server{aggregator: a, listener: l}
	s.open, s.stop = context.WithCancel(context.Background())
	s.http = fasthttp.Server{
		Handler: s.handle, ErrorHandler: refuseUnread, Logger: log.New(io.Discard, "", 0),
		MaxRequestBodySize: MaxMessage, ReadBufferSize: 32 << 10, ReadTimeout: 5 * time.Minute,
		NoDefaultServerHeader: true, NoDefaultDate: true, DisablePreParseMultipartForm: true, CloseOnShutdown: true,
	}
	if a.layout != nil {
		s.http.StreamRequestBody = true
		s.http.MaxRequestBodySize = 64 << 10 // With streaming, this is only how much is read ahead.
	}
	s.running.Go(func() { _ = s.http.Serve(l) }) // it ends with Close
	s.running.Go(s.aggregateOnTimer)
	return s
}

// aggregateOnTimer carries out Rule.Every until the server is closed.
func (s *Server) aggregateOnTimer() {
	tick := time.Tick(time.Duration(s.aggregator.options.Every)) // nil, and so silent, if Every is zero
	for {
		select {
		case <-tick:
			s.aggregator.Aggregate()
		case <-s.open.Done():
			return
		}
	}
}

// Close gives the requests under way a second to finish.
func (s *Server) Close() {
	s.stop()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.http.ShutdownWithContext(ctx) // the senders of unfinished requests will try again
	_ = s.listener.Close()              // in case serving had yet to begin
	s.running.Wait()
}

func (s *Server) handle(c *fasthttp.RequestCtx) {
	c.SetContentType("application/json")
	switch path := string(c.Path()); {
	case path == UpdatePath && c.IsPost():
		s.update(c)
	case path == ModelPath && c.IsGet():
		s.model(c)
	case path == StatusPath && c.IsGet():
		answer(c, http.StatusOK, s.aggregator.Status())
	default:
		refuse(c, http.StatusNotFound, fmt.Errorf("this service has POST %s, GET %s and GET %s", UpdatePath, ModelPath, StatusPath))
	}
}

func (s *Server) model(c *fasthttp.RequestCtx) {
	model, _ := s.aggregator.State()
	tag := versionTag(model.Version)
	c.Response.Header.Set("ETag", tag)
	if string(c.Request.Header.Peek("If-None-Match")) == tag {
		c.SetStatusCode(http.StatusNotModified)
		return
	}
	if !model.Dense() {
		c.Response.SetBodyRaw(s.textOf(model))
		return
	}
	contents, err := model.Tensors.Open()
	if err != nil {
		refuse(c, http.StatusServiceUnavailable, err)
		return
	}
	c.SetContentType(Safetensors.ContentType())
	c.SetBodyStream(contents, int(model.Tensors.Size)) // The server closes it.
}

// textOf returns a model's JSON. It encodes each model once, however many devices fetch it.
func (s *Server) textOf(model *operator.Model) []byte {
	s.mu.Lock()
	if s.written != model {
		s.written = model
		s.text = sync.OnceValue(func() []byte {
			text, _ := model.MarshalJSON() // all weights are finite
			return append(text, '\n')
		})
	}
	text := s.text
	s.mu.Unlock()
	return text()
}

func versionTag(version int) string { return fmt.Sprintf(`"%d"`, version) }

func (s *Server) update(c *fasthttp.RequestCtx) {
	verdict, err := s.receive(c)
	switch {
	case errors.Is(err, errTooLarge):
		refuse(c, http.StatusRequestEntityTooLarge, err)
	case errors.Is(err, ErrMalformed):
		refuse(c, http.StatusBadRequest, err)
	case err != nil:
		refuse(c, http.StatusServiceUnavailable, err)
	default:
		c.SetBodyString(`{"verdict":"` + string(verdict) + `"}`)
	}
}

func (s *Server) receive(c *fasthttp.RequestCtx) (Verdict, error) {
	if !c.Request.IsBodyStream() {
		return s.aggregator.Receive(s.open, c.PostBody())
	}
	verdict, err := s.aggregator.ReceiveFrom(s.open, c.RequestBodyStream(), int64(c.Request.Header.ContentLength()))
	if err != nil {
		c.SetConnectionClose() // The rest of the body may be unread.
	}
	return verdict, err
}

// refuseUnread answers a request that the server could not read.
func refuseUnread(c *fasthttp.RequestCtx, err error) {
	if errors.Is(err, fasthttp.ErrBodyTooLarge) {
		refuse(c, http.StatusRequestEntityTooLarge, fmt.Errorf("a message has at most %d bytes", MaxMessage))
	} else {
		refuse(c, http.StatusBadRequest, errors.New("the request is not well-formed HTTP"))
	}
}

func refuse(c *fasthttp.RequestCtx, status int, err error) {
	answer(c, status, map[string]string{"error": err.Error()})
}

func answer(c *fasthttp.RequestCtx, status int, body any) {
	c.SetStatusCode(status)
	c.SetContentType("application/json")
	_ = json.NewEncoder(c).Encode(body) // all numbers are finite
}
