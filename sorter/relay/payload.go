package relay

import (
	"compress/gzip"
	"compress/zlib"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/internal/wire"
)

// A source is a Request as a [match.Source]. The payload is the body, or a gRPC call's first message, decompressed.
// The methods leave any error in the request's Body.
type source struct{ *Request }

func (s source) Header(name string) []byte { return s.Lines.Get(name) }

func (s source) Prefix(n int) []byte {
	if s.needsDecoding() {
		return nil
	}
	if err := s.Body.Load(int64(n)); err != nil {
		return nil
	}
	if data, ok := s.Body.InMemory(); ok {
		return data[:min(len(data), n)]
	}
	start, _ := io.ReadAll(io.LimitReader(s.Body.Peek(), int64(n))) // a file that cannot be read fails the search later
	return start
}

func (s source) Whole() ([]byte, bool) {
	if s.needsDecoding() {
		return nil, false
	}
	if err := s.Body.LoadInline(); err != nil {
		return nil, false
	}
	return s.Body.Inline()
}

func (s source) Open() (payload io.Reader, maxSize int64) {
	raw, compressed := s.rawPayload()
	if raw == nil {
		return nil, 0
	}
	if !compressed {
		return &searchReader{request: s.Request, in: raw}, raw.Size()
	}
	plain, err := decompress(raw, s.encoding())
	if err != nil {
		s.warnUnsearchable(err)
		return nil, 0
	}
	return &searchReader{request: s.Request, in: lenientReader{request: s.Request, in: plain}}, math.MaxInt64
}

// Digest also covers the path and the device, so that equal results of two devices stay two messages.
func (s source) Digest() []byte {
	if !s.deviceSpeaksFirst() || s.Body.LoadAll() != nil {
		return nil
	}
	hash := sha256.New()
	for _, part := range [...][]byte{s.candidate.Path, s.message.Device} {
		_, _ = hash.Write(append(binary.AppendUvarint(nil, uint64(len(part))), part...))
	}
	if data, ok := s.Body.InMemory(); ok {
		_, _ = hash.Write(data)
	} else if _, err := io.Copy(hash, &searchReader{request: s.Request, in: s.Body.Peek()}); err != nil {
		s.Body.Fail(err)
		return nil
	}
	return hex.AppendEncode(nil, hash.Sum(nil)[:16])
}

// needsDecoding reports whether the payload differs from the body.
func (s source) needsDecoding() bool { return s.isGRPC() || s.encoding() != "" }

// encoding returns how the body, or a call's compressed messages, are compressed. It returns "" if they are not.
func (s source) encoding() string {
	header := "Content-Encoding"
	if s.isGRPC() {
		header = "Grpc-Encoding"
	}
	name := strings.ToLower(string(s.Lines.Get(header)))
	if name == "identity" {
		return ""
	}
	return name
}

// rawPayload loads the payload, and returns it as the device sent it, or nil.
func (s source) rawPayload() (raw *io.SectionReader, compressed bool) {
	if s.isGRPC() {
		return s.firstMessage()
	}
	if err := s.Body.LoadAll(); err != nil {
		return nil, false
	}
	return s.Body.Peek(), s.Body.Loaded() > 0 && s.encoding() != ""
}

// firstMessage loads the first message of a gRPC call, and returns it without its prefix, or nil.
func (s source) firstMessage() (raw *io.SectionReader, compressed bool) {
	const prefixSize = 5 // a flag for compression, and the length
	if !s.deviceSpeaksFirst() || s.Body.Load(prefixSize) != nil {
		return nil, false
	}
	var prefix [prefixSize]byte
	if _, err := io.ReadFull(s.Body.Peek(), prefix[:]); err != nil {
		return nil, false
	}
	length := int64(binary.BigEndian.Uint32(prefix[1:]))
	if err := s.Body.Load(prefixSize + length); err != nil {
		return nil, false
	}
	return io.NewSectionReader(s.Body.Peek(), prefixSize, length), prefix[0] == 1
}

// errUnknownEncoding ends the text of an error about a compression that is not undone.
var errUnknownEncoding = errors.New("only gzip and deflate are undone")

func decompress(in io.Reader, encoding string) (io.Reader, error) {
	switch encoding {
	case "gzip", "x-gzip":
		return gzip.NewReader(in)
	case "deflate": // in HTTP and gRPC alike, this names the zlib format
		return zlib.NewReader(in)
	}
	if !slices.Contains([]string{"br", "compress", "lz4", "snappy", "zstd"}, encoding) {
		encoding = "an unknown encoding" // devices' headers never reach the log
	}
	return nil, fmt.Errorf("it is packed with %s, and %w", encoding, errUnknownEncoding)
}

func (r *Request) warnUnsearchable(cause error) {
	r.relay.searchErrors.Do(func() {
		r.relay.Log.Warn("a body cannot be searched, so it fits no `match` on a field, and has no `key` or `device` from one",
			"path", r.pathForLog(), "error", cause)
	})
}

// A lenientReader ends a payload where its compression turns out to be broken. Whether to refuse such a request is for
// the upstream to decide.
type lenientReader struct {
	request *Request
	in      io.Reader
}

func (l lenientReader) Read(p []byte) (int, error) {
	n, err := l.in.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		l.request.warnUnsearchable(err)
		return n, io.EOF
	}
	return n, err
}

// searchStep is how many bytes a search reads between its checks that it is still wanted.
const searchStep = 1 << 20

// errSearchStopped means that the device left, or the relay began to close, while a body was searched.
var errSearchStopped = errors.New("the search of the body was broken off")

// A searchReader reads a payload for a search. It fails the request's Body if the payload grows too large, or if nobody
// waits for the search any more.
type searchReader struct {
	request *Request
	in      io.Reader
	read    int64
}

func (s *searchReader) Read(p []byte) (int, error) {
	r := s.request
	n, err := s.in.Read(p)
	checkDue := s.read/searchStep != (s.read+int64(n))/searchStep
	s.read += int64(n)
	switch {
	case s.read > r.relay.MaxBody:
		r.Body.Fail(wire.ErrBodyTooLarge)
	case checkDue && (r.relay.Closing() || !r.device.Present()):
		r.Body.Fail(errSearchStopped)
	}
	if r.Body.Err() != nil {
		return 0, r.Body.Err()
	}
	return n, err
}
