package disk

import "unsafe"

// BlockSize is what the offsets, lengths and buffers of direct I/O must be multiples of.
const BlockSize = 4096

// hugePageSize is the size of a huge page on most machines.
const hugePageSize = 2 << 20

// AlignedBuffer returns size bytes that begin at a multiple of BlockSize in memory.
func AlignedBuffer(size int) []byte {
	return Align(make([]byte, size+BlockSize), BlockSize)[:size:size]
}

// LastingBuffer is AlignedBuffer for megabytes that will serve many direct writes. It asks for huge pages,
// since the system must pin each page for each write.
func LastingBuffer(size int) []byte {
	buffer := Align(make([]byte, size+hugePageSize), hugePageSize)[:size:size]
	preferHugePages(buffer)
	return buffer
}

// Align returns the rest of a buffer from its first byte whose address is a multiple of unit. That may be nothing.
func Align(buffer []byte, unit uintptr) []byte {
	address := uintptr(unsafe.Pointer(unsafe.SliceData(buffer))) // Go never moves what is on the heap.
	return buffer[min(int(-address%unit), len(buffer)):]
}

// RoundUp returns the least multiple of BlockSize that is not below size.
func RoundUp[N int | int64](size N) N { return (size + BlockSize - 1) / BlockSize * BlockSize }
