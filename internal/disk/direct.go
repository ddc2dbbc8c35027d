package disk

import "unsafe"

// BlockSize is what the offsets, lengths and buffers of direct I/O must be multiples of.
const BlockSize = 4096

// AlignedBuffer returns size bytes that begin at a multiple of BlockSize in memory.
func AlignedBuffer(size int) []byte {
	buffer := make([]byte, size+BlockSize)
	address := uintptr(unsafe.Pointer(unsafe.SliceData(buffer))) // Go never moves what is on the heap.
	start := int(-address % BlockSize)
	return buffer[start : start+size : start+size]
}

// RoundUp returns the least multiple of BlockSize that is not below size.
func RoundUp[N int | int64](size N) N { return (size + BlockSize - 1) / BlockSize * BlockSize }
