package target

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sim/load/protos"
	"github.com/simdc/deviceflow/sim/load/template"
)

// framePrefix is the length of what precedes each message: a byte that says it is not compressed, and then its length.
const framePrefix = 5

type grpcSender struct {
	route
	head *head
	// json is nil if the messages are the same for all visits. They are then in frames.
	json   *template.Text
	frames []byte
	method *protos.Method // nil if the types are not known
	// payload is nil if there is none.
	payload *payload
}

func (c *compilation) grpc(readsAnswer bool) (_ *grpcSender, err error) {
	if strings.Count(c.url.target, "/") != 2 {
		return nil, strict.Errorf("url", "a call needs its method, as in grpc://127.0.0.1:9000/package.Service/Method")
	}
	if c.Method != "" && !strings.EqualFold(c.Method, http.MethodPost) {
		return nil, strict.Errorf("method", "%.40q is no method of %s", c.Method, c.url.scheme)
	}
	s := &grpcSender{route: c.route()}
	if s.head, err = c.head(http.MethodPost, userAgent, "Content-Type: application/grpc", "TE: trailers"); err != nil {
		return nil, err
	}
	body := bytes.TrimPrefix(c.Body, []byte("\uFEFF"))
	inJSON := !c.Raw && looksLikeJSON(body)
	if inJSON || readsAnswer || c.Schema != nil || c.Payload != nil || c.PayloadField != "" {
		if s.method, err = c.findMethod(s); err != nil {
			return nil, strict.At("url", err)
		}
		c.target.Method = s.method
	}
	if s.payload, err = c.payload(s.method); err != nil {
		return nil, err
	}

	if !inJSON {
		if !c.Raw && proto.Unmarshal(c.Body, new(emptypb.Empty)) != nil {
			return nil, strict.Errorf("body", "is neither a JSON object nor an encoded message; --raw sends it all the same")
		}
		s.frames = closeFrame(append(openFrame(nil), c.Body...), 0, 0)
		return s, nil
	}
	if s.json, err = c.parse("body", "body", string(body), template.JSON); err != nil || s.json.Varies() {
		return s, err
	}
	var a Attempt
	err = s.encode(&a)
	s.json, s.frames = nil, a.body
	return s, err
}

// looksLikeJSON tells JSON from an encoded message, which may begin with a line break and a brace, too.
func looksLikeJSON(body []byte) bool {
	body = bytes.TrimSpace(body)
	isControl := func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' }
	return len(body) > 0 && (body[0] == '{' || body[0] == '[') && utf8.Valid(body) && !bytes.ContainsFunc(body, isControl)
}

func (c *compilation) findMethod(s *grpcSender) (*protos.Method, error) {
	if s.head.target.Varies() {
		return nil, errors.New("the method cannot be a template, since the messages' types depend on it")
	}
	if c.Schema != nil {
		return c.Schema.Method(c.url.target)
	}
	schema, err := protos.Reflect(strings.Split(c.url.target, "/")[1], func(path string, request []byte) ([]byte, error) {
		return c.callReflection(s, path, request)
	})
	if err != nil {
		return nil, fmt.Errorf("JSON needs the method's types, and %w; give its .proto file with --proto", err)
	}
	return schema.Method(c.url.target)
}

// callReflection is a [protos.Caller]. It sends the request's own headers, since reflection may need credentials too.
func (c *compilation) callReflection(s *grpcSender, path string, request []byte) ([]byte, error) {
	a := &Attempt{Client: new(Client), Timeout: c.Timeout, KeepAnswer: true}
	sample := *c.Sample
	sample.Kept = make([]string, len(c.scope.Kept))
	a.Values.Reset(&sample, 0)
	a.lines = wire.Lines("POST " + path + " HTTP/1.1\r\n")
	if err := s.head.appendHeaders(a); err != nil {
		return nil, err
	}
	a.body = closeFrame(append(openFrame(nil), request...), 0, 0)
	s.sendCall(a)
	switch answer := &a.Answer; {
	case answer.Err != nil:
		return nil, fmt.Errorf("the server's reflection cannot be reached: %w", answer.Err)
	case answer.Status == upstream.Unimplemented.String():
		return nil, protos.ErrUnimplemented
	case !answer.Accepted:
		return nil, fmt.Errorf("the server's reflection answers %s %q", answer.Status, answer.Reason)
	}
	return a.Answer.Body, nil
}

func (s *grpcSender) Build(a *Attempt) error {
	if err := s.head.build(a); err != nil {
		return err
	}
	if s.json == nil {
		a.body = s.frames
		return nil
	}
	return s.encode(a)
}

// encode makes the attempt's body of the messages that the JSON gives.
func (s *grpcSender) encode(a *Attempt) error {
	if err := a.renderBody(s.json); err != nil {
		return err
	}
	a.encoded = a.encoded[:0]
	if !s.method.TakesStream() {
		err := s.addMessage(a, a.body)
		if err != nil {
			if messages, _ := s.method.Split(a.body); len(messages) > 1 {
				return strict.Errorf("body", "has %d messages, and the method takes one", len(messages))
			}
		}
		a.body = a.encoded
		return err
	}
	messages, err := s.method.Split(a.body)
	if err != nil {
		return strict.Errorf("body", "is not JSON: %w", err)
	}
	for _, message := range messages {
		if err := s.addMessage(a, message); err != nil {
			return err
		}
	}
	a.body = a.encoded
	return nil
}

func (s *grpcSender) addMessage(a *Attempt, message []byte) error {
	start := len(a.encoded)
	frames, err := s.method.Append(openFrame(a.encoded), message)
	a.encoded = closeFrame(frames, start, 0)
	return strict.At("body", err)
}

func openFrame(dst []byte) []byte { return append(dst, make([]byte, framePrefix)...) }

// closeFrame writes the length of the last message, which begins at start and has more bytes than frames holds.
func closeFrame(frames []byte, start, more int) []byte {
	binary.BigEndian.PutUint32(frames[start+1:], uint32(len(frames)-start-framePrefix+more))
	return frames
}

// cutLastFrame returns the frames before the last whole one, and that one's message.
func cutLastFrame(frames []byte) (before, message []byte) {
	for start := 0; len(frames)-start >= framePrefix; {
		end := int64(start+framePrefix) + int64(binary.BigEndian.Uint32(frames[start+1:]))
		if end > int64(len(frames)) {
			break
		}
		before, message = frames[:start], frames[start+framePrefix:end]
		start = int(end)
	}
	return before, message
}

func (s *grpcSender) Send(a *Attempt) {
	if s.payload == nil {
		s.sendCall(a)
		return
	}
	a.payload.reset(s.payload, a.body)
	s.finishCall(a, &upstream.Request{Rest: &a.payload, Size: a.payload.size()})
}

// sendCall sends the attempt's head, and the frames in its body.
func (r route) sendCall(a *Attempt) {
	r.finishCall(a, &upstream.Request{Body: a.body, Size: int64(len(a.body))})
}

func (r route) finishCall(a *Attempt, request *upstream.Request) {
	result := r.deliver(a, request)
	if result.Code != "" && !errors.Is(result.Err, upstream.ErrIncomplete) {
		a.Answer.Status, a.Answer.Err = result.Code, nil
		_, a.Answer.Body = cutLastFrame(a.Answer.Body)
	}
}
