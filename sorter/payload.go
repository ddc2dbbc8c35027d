package sorter

import (
	"compress/gzip"
	"compress/zlib"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/internal/wire"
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

// payload loads the body, or a call's first message, and returns it unpacked, or nil.
func (r *request) payload() io.Reader {
	in, packed := r.packedPayload()
	if in == nil || r.search.failed {
		return nil
	}
	if !packed {
		return &searchReader{request: r, in: in}
	}
	if r.search.unpacked == nil {
		unpacked, err := unpack(in, r.encoding())
		if err != nil {
			r.search.failed = true
			r.warnUnsearchable(err)
			return nil
		}
		r.search.unpacked = &body{request: r, size: wire.Chunked, rest: unpacker{r, unpacked}}
	}
	return &searchReader{request: r, in: &unpackedReader{request: r}}
}

func (r *request) warnUnsearchable(cause error) {
	r.sorter.searchErrors.Do(func() {
		r.sorter.Log.Warn("a body cannot be searched, so it fits no `match` on a field, and has no `key` or `device` from one",
			"path", clip(r.path()), "error", cause)
	})
}

func (r *request) packedPayload() (in io.Reader, packed bool) {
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
