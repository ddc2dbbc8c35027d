package location

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/simdc/deviceflow/internal/disk"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/internal/chunk"
)

// Making, syncing and deleting a file cost more than writing a few hundred kilobytes to it. So in a folder, bodies of up to
// BlockSize that are written at the same time share one file, a pack. The pack has a hard link for each body, under that
// body's name, and so the file system knows when it is no longer needed. A larger body has a pack to itself.
//
// A pack begins with a header of one disk block. That has a CRC-32C of the rest of the header, and then an entry for each body:
// its name, and in four bytes the room that it takes. The bodies follow in that order, each padded to whole disk blocks.
// In a pack with a single body, that body goes on to the end of the file.
const (
	maxPackBodies = 32

	headerSize = disk.BlockSize
	crcSize    = 4
	entryName  = 2 * nameSize
	entrySize  = entryName + 4
)

func packHeader(bodies []*pendingBody) []byte {
	header := disk.AlignedBuffer(headerSize)
	for i, b := range bodies {
		entry := header[crcSize+i*entrySize:]
		copy(entry[:entryName], filepath.Base(b.path))
		binary.BigEndian.PutUint32(entry[entryName:], uint32(len(b.data)))
	}
	binary.BigEndian.PutUint32(header, chunk.Checksum(header[crcSize:]))
	return header
}

// A part is the room that one body takes in its pack, in bytes.
type part struct{ offset, size int64 }

// findPart reads a pack's header, and returns the part of the body whose file is at path.
func findPart(pack io.ReaderAt, path string) (part, error) {
	header := make([]byte, headerSize)
	_, err := pack.ReadAt(header, 0)
	if errors.Is(err, io.EOF) {
		return part{}, fmt.Errorf("%w: %s is cut short within its header", blob.ErrNoObject, path)
	}
	if err != nil {
		return part{}, err
	}
	if chunk.Checksum(header[crcSize:]) != binary.BigEndian.Uint32(header) {
		return part{}, fmt.Errorf("%w: %s is damaged: the checksum of its header does not match", blob.ErrNoObject, path)
	}

	name := []byte(filepath.Base(path))
	offset := int64(headerSize)
	for entry := range slices.Chunk(header[crcSize:][:maxPackBodies*entrySize], entrySize) {
		size := int64(binary.BigEndian.Uint32(entry[entryName:]))
		if bytes.Equal(entry[:entryName], name) {
			return part{offset: offset, size: size}, nil
		}
		offset += size
	}
	return part{}, fmt.Errorf("%w: %s has been replaced by the file of another body", blob.ErrNoObject, path)
}

// writeRest writes buffers one after the other, except for so many bytes at their start.
func writeRest(w io.Writer, buffers [][]byte, written int) error {
	for _, buffer := range buffers {
		skipped := min(written, len(buffer))
		written -= skipped
		if skipped == len(buffer) {
			continue
		}
		if _, err := w.Write(buffer[skipped:]); err != nil {
			return err
		}
	}
	return nil
}
