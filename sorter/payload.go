package sorter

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
)

// encoding returns how the body, or a call's compressed messages, are packed; "" if they are not.
func (r *request) encoding() string {
	header := "Content-Encoding"
	if r.grpc() {
		header = "Grpc-Encoding"
	}
	if name := strings.ToLower(string(r.lines.Get(header))); name != "identity" {
		return name
	}
	return ""
}

// payload loads the body, or a call's first message, and returns it unpacked, or nil. The size of a
// packed one is not known, and is given as the largest.
func (r *request) payload() (_ io.Reader, size int64) {
	in, packed := r.packedPayload()
	switch {
	case in == nil:
		return nil, 0
	case !packed:
		return in, in.Size()
	}
	unpacked, err := unpack(in, r.encoding())
	if err != nil {
		r.warnUnsearchable(err)
		return nil, 0
	}
	return unpacker{r, unpacked}, math.MaxInt64
}

// An unpacker ends a payload where its packing turns out to be broken. That is the upstream's to refuse.
type unpacker struct {
	request *request
	in      io.Reader
}

func (u unpacker) Read(p []byte) (int, error) {
	n, err := u.in.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		u.request.warnUnsearchable(err)
		return n, io.EOF
	}
	return n, err
}

func (r *request) warnUnsearchable(cause error) {
	r.sorter.searchErrors.Do(func() {
		r.sorter.Log.Warn("a body cannot be searched, so it fits no `match` on a field, and has no `key` or `device` from one",
			"path", clip(r.path()), "error", cause)
	})
}

func (r *request) packedPayload() (in *io.SectionReader, packed bool) {
	if !r.grpc() {
		if r.body.loadAll() != nil {
			return nil, false
		}
		return r.body.peek(), r.body.loaded > 0 && r.encoding() != ""
	}
	var prefix [5]byte // a flag for compression, and the length
	if r.body.load(int64(len(prefix))) != nil {
		return nil, false
	}
	if _, err := io.ReadFull(r.body.peek(), prefix[:]); err != nil {
		return nil, false
	}
	length := int64(binary.BigEndian.Uint32(prefix[1:]))
	if r.body.load(int64(len(prefix))+length) != nil {
		return nil, false
	}
	return io.NewSectionReader(r.body.peek(), int64(len(prefix)), length), prefix[0] == 1
}

func unpack(in io.Reader, encoding string) (io.Reader, error) {
	switch encoding {
	case "gzip", "x-gzip":
		return gzip.NewReader(in)
	case "deflate": // in HTTP and gRPC alike, this names the zlib format
		return zlib.NewReader(in)
	}
	if !slices.Contains([]string{"br", "compress", "lz4", "snappy", "zstd"}, encoding) {
		encoding = "an unknown encoding" // devices' headers never reach the log
	}
	return nil, fmt.Errorf("it is packed with %s, and only gzip and deflate are undone", encoding)
}

// digest loads the whole body, and returns a name for it. The name also covers the path and the device,
// so that equal results of two devices stay two messages.
func (r *request) digest() []byte {
	if r.body.loadAll() != nil {
		return nil
	}
	hash := sha256.New()
	for _, part := range [...][]byte{r.path(), r.message.Device} {
		_, _ = hash.Write(append(binary.AppendUvarint(nil, uint64(len(part))), part...))
	}
	if r.body.spool == nil {
		_, _ = hash.Write(r.body.inline)
	} else if _, r.body.err = io.Copy(hash, &searchReader{request: r, in: r.body.peek()}); r.body.err != nil {
		return nil
	}
	return hex.AppendEncode(nil, hash.Sum(nil)[:16])
}

// clip shortens a path for the log.
func clip(path []byte) string { return string(path[:min(len(path), maxPassedPath)]) }
