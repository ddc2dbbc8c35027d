//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/simdc/deviceflow/internal/disk"
)

const (
	transferSize    = 4 << 20 // bytes in one direct read or write
	transfersAtOnce = 4
	// mostStored bounds what one trial stores, in bytes. It is well under a flow's default limit of 16 GiB.
	mostStored = 12e9
)

// diskCeiling is the rate at which the disk would take bodies if nothing else had to be done.
var diskCeiling = contender{
	name: "disk", label: "The disk's direct writes (the ceiling for accepting)",
	try: func(ctx context.Context, l *lab, size int) (score, error) {
		rates, err := l.probeDisk(ctx, l.probeSize())
		return score{rate: rates.write / float64(size)}, err
	},
}

func (l *lab) probeSize() int64 { return sized(l.options, int64(l.seconds)*500e6, 50e6) }

// room returns the bytes that a trial may store. It leaves half of the free space to others and to the store's overhead.
func (l *lab) room() (float64, error) {
	var system unix.Statfs_t
	if err := unix.Statfs(l.root, &system); err != nil {
		return 0, err
	}
	return min(mostStored, float64(system.Bavail)*float64(system.Bsize)/2), nil
}

// diskRates are in bytes a second.
type diskRates struct{ write, read float64 }

// probeDisk writes a preallocated file, syncing each write, and reads it back. Both bypass the page cache.
// The file has about size bytes, or as many as there is room for.
func (l *lab) probeDisk(ctx context.Context, size int64) (rates diskRates, err error) {
	room, err := l.room()
	if err != nil {
		return rates, err
	}
	dir, err := l.folder(nil)
	if err != nil {
		return rates, err
	}
	defer discard(dir)
	f, err := os.Create(filepath.Join(dir, "probe"))
	if err != nil {
		return rates, err
	}
	defer f.Close()
	if !disk.UseDirectIO(f.Fd()) {
		return rates, fmt.Errorf("the file system of %s has no direct I/O", l.dir)
	}
	transfers := max(1, min(size, int64(room))/transferSize)
	if err := unix.Fallocate(int(f.Fd()), 0, 0, transfers*transferSize); err != nil {
		return rates, fmt.Errorf("preallocate %s: %w", f.Name(), err)
	}

	rates.write, err = timeTransfers(ctx, transfers, func(buffer []byte, offset int64) (int, error) {
		n, err := f.WriteAt(buffer, offset)
		return n, errors.Join(err, unix.Fdatasync(int(f.Fd())))
	})
	if err != nil {
		return rates, err
	}
	rates.read, err = timeTransfers(ctx, transfers, f.ReadAt)
	return rates, err
}

// timeTransfers goes through a file from its start, with several transfers under way, and returns bytes a second.
func timeTransfers(ctx context.Context, count int64, transfer func(buffer []byte, offset int64) (int, error)) (float64, error) {
	buffers := make([][]byte, transfersAtOnce)
	for i := range buffers {
		buffers[i] = disk.AlignedBuffer(transferSize)
		rand.Read(buffers[i])
	}
	var taken atomic.Int64
	all, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for _, buffer := range buffers {
		all.Go(func() error {
			for ctx.Err() == nil {
				next := taken.Add(1) - 1
				if next >= count {
					break
				}
				if _, err := transfer(buffer, next*transferSize); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	err := all.Wait()
	return float64(count*transferSize) / time.Since(began).Seconds(), err
}

// evict drops a folder's files from the page cache, which needs no privilege.
func evict(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		// The kernel drops only pages that are clean, so the sync comes first.
		return errors.Join(f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED), f.Close())
	})
}
