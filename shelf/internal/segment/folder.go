// Package segment is the write-ahead log of the embedded store, and the only place where that store keeps messages.
//
// The log is a row of preallocated files, the segments. Each write to a segment is a frame, which has all that was
// appended since the previous write: a payload, which stays where it is and is read back by its [Extent], and changes
// for an index, which are read back only by [Folder.Replay]. The package does not look into either.
//
// Segments are written with direct I/O where that is possible, because the page cache costs more time than the disk does.
package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/simdc/deviceflow/internal/disk"
)

const (
	suffix = ".seg"
	// draftSuffix ends the name of a segment that is not yet whole.
	draftSuffix = ".new"
	// trailerMagic begins a segment's last block, which has the segment's number and size, so that a cut shows.
	trailerMagic = "deviceflow segment 1"
)

// ErrDamaged means that a file is missing, or is not as it was written. Other errors may pass.
var ErrDamaged = errors.New("damaged")

// A Folder holds the files of one log.
type Folder struct {
	FS   vfs.FS
	Path string
	// Plain turns direct I/O off. It is also off where the file system does not have it. The files are the same.
	Plain bool
}

// FileName returns the path of a segment.
func (f Folder) FileName(number uint64) string {
	return f.FS.PathJoin(f.Path, fmt.Sprintf("%08d%s", number, suffix))
}

// List returns the numbers of the segments in ascending order.
func (f Folder) List() ([]uint64, error) {
	names, err := f.FS.List(f.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var numbers []uint64
	for _, name := range names {
		digits, isSegment := strings.CutSuffix(name, suffix)
		if number, err := strconv.ParseUint(digits, 10, 64); isSegment && err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, nil
}

// damaged returns an error that wraps ErrDamaged, and names the file.
func damaged(file, format string, args ...any) error {
	return fmt.Errorf("%s is %w: %s", file, ErrDamaged, fmt.Sprintf(format, args...))
}

// asDamage returns damage for the error of a read that the disk itself has failed, and any other error as it is.
func asDamage(err error, file string, offset int64) error {
	if errors.Is(err, syscall.EIO) {
		return damaged(file, "the disk cannot read it at offset %d", offset)
	}
	return err
}

// open opens a file for reading. A file that is missing is damaged.
func (f Folder) open(name string) (vfs.File, error) {
	// Reading ahead would cache blocks that a direct write is about to change.
	file, err := f.FS.Open(name, vfs.RandomReadsOption)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, damaged(name, "the file is missing")
	}
	return file, err
}

// useDirectIO turns direct I/O on for a file if it can, and reports whether it did.
func (f Folder) useDirectIO(file vfs.File) bool { return !f.Plain && disk.UseDirectIO(file.Fd()) }

// create makes a segment with room for capacity bytes of frames. A crash leaves the segment whole, or not at all.
func (f Folder) create(number uint64, capacity int64) (*segmentFile, error) {
	name := f.FileName(number)
	file, err := f.FS.Create(name+draftSuffix, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	direct := f.useDirectIO(file)
	err = allocate(file, number, capacity)
	if err == nil {
		err = f.FS.Rename(name+draftSuffix, name)
	}
	if err == nil {
		err = SyncDir(f.FS, f.Path)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), f.FS.RemoveAll(name+draftSuffix))
	}
	return &segmentFile{file: file, direct: direct, number: number, capacity: capacity, users: 1}, nil
}

// allocate gives a new segment its space and its trailer.
func allocate(file vfs.File, number uint64, capacity int64) error {
	if err := file.Preallocate(0, capacity+disk.BlockSize); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if _, err := file.WriteAt(trailer(number, capacity), capacity); err != nil {
		return err
	}
	return file.Sync()
}

func trailer(number uint64, capacity int64) []byte {
	block := disk.AlignedBuffer(disk.BlockSize)
	text := binary.BigEndian.AppendUint64([]byte(trailerMagic), number)
	copy(block, binary.BigEndian.AppendUint64(text, uint64(capacity)))
	return block
}

// CheckEnd returns an error that wraps ErrDamaged if a segment does not end as it did when it was made.
func (f Folder) CheckEnd(number uint64) error {
	name := f.FileName(number)
	file, err := f.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	capacity := info.Size() - disk.BlockSize
	if capacity >= 0 {
		block := make([]byte, disk.BlockSize)
		if _, err := file.ReadAt(block, capacity); err != nil {
			return asDamage(err, name, capacity)
		}
		if bytes.Equal(block, trailer(number, capacity)) {
			return nil
		}
	}
	return damaged(name, "it was cut or changed at its end, and has %d bytes", info.Size())
}

// DeleteAfter deletes the segments that follow one, and any that a crash left half made.
func (f Folder) DeleteAfter(last uint64) error {
	names, err := f.FS.List(f.Path)
	if err != nil {
		return err
	}
	for _, name := range names {
		digits, isSegment := strings.CutSuffix(name, suffix)
		number, _ := strconv.ParseUint(digits, 10, 64)
		if (isSegment && number > last) || strings.HasSuffix(name, suffix+draftSuffix) {
			if err := f.FS.Remove(f.FS.PathJoin(f.Path, name)); err != nil {
				return err
			}
		}
	}
	return SyncDir(f.FS, f.Path)
}

// SyncDir makes the entries of a directory outlast a crash.
func SyncDir(on vfs.FS, path string) error {
	dir, err := on.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
