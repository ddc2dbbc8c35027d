// Package chunk has what all stores need to keep bytes in pieces that can be verified.
package chunk

import (
	"hash/crc32"
	"io"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum returns the CRC-32C of data.
func Checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// Extend returns the checksum of the bytes that sum covers, followed by data.
func Extend(sum uint32, data []byte) uint32 { return crc32.Update(sum, castagnoli, data) }

// Fill reads until a buffer is full or r ends. Unlike [io.ReadFull], it does not take r's own [io.ErrUnexpectedEOF] for an end.
func Fill(r io.Reader, buffer []byte) (n int, ended bool, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = r.Read(buffer[n:])
		n += more
	}
	if err == io.EOF {
		return n, true, nil
	}
	return n, false, err
}
