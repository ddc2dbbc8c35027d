package location

import (
	"os"

	"golang.org/x/sys/unix"
)

// canFreeParts says that a body that waits need not keep the room of the other bodies in its pack.
const canFreeParts = true

// writeAll writes buffers one after the other, as a rule in one request to the disk.
func writeAll(file *os.File, buffers [][]byte) error {
	written, err := unix.Writev(int(file.Fd()), buffers)
	if err != nil {
		written = 0 // The plain writes retry an interruption, and report any other error with the file's name.
	}
	return writeRest(file, buffers, written)
}

// freeParts gives back the room of the bodies at some paths, which are about to be removed, in the packs that will stay.
// If that fails, the room comes back with the pack's last body.
func freeParts(paths []string) {
	type inode struct{ number, links uint64 }
	byPack := map[inode][]string{}
	for _, path := range paths {
		var stat unix.Stat_t
		if unix.Lstat(path, &stat) == nil {
			pack := inode{number: stat.Ino, links: uint64(stat.Nlink)} //nolint:unconvert // Nlink is narrower on some processors.
			byPack[pack] = append(byPack[pack], path)
		}
	}
	for pack, leaving := range byPack {
		if uint64(len(leaving)) < pack.links {
			punchHoles(leaving)
		}
	}
}

// punchHoles frees the parts of some bodies of one pack.
func punchHoles(paths []string) {
	file, err := os.OpenFile(paths[0], os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer file.Close()
	for _, path := range paths {
		if p, err := findPart(file, path); err == nil {
			_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, p.offset, p.size)
		}
	}
}
