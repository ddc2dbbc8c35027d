package segment

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/simdc/deviceflow/shelf/internal/chunk"
)

const (
	markName  = "mark"
	markMagic = "DFm1"
	// markSize is far less than a sector, so no crash can tear the mark.
	markSize = 4 + 3*8 + 4
)

// A Mark says how far a log is known to reach. It is what tells damage from a write that a crash cut short: a frame
// that cannot be read is damaged if the mark covers it.
//
// The mark's file is rewritten after each sync, before anyone is told of that sync. It is itself synced only at
// checkpoints. So it is exact after the process has been killed, and may be a few seconds behind after a loss of power.
// See [Folder.AdvanceMark].
type Mark struct {
	// Synced is the sequence number of the last frame that has reached the disk.
	Synced uint64
	// Segment is the newest segment that has been written to.
	Segment uint64
	// Checkpoint is the sequence number of the first frame that the index may lack.
	Checkpoint uint64
}

func (m Mark) encode() []byte {
	data := append(make([]byte, 0, markSize), markMagic...)
	for _, number := range [...]uint64{m.Synced, m.Segment, m.Checkpoint} {
		data = binary.BigEndian.AppendUint64(data, number)
	}
	return binary.BigEndian.AppendUint32(data, chunk.Checksum(data))
}

func (f Folder) markFileName() string { return f.FS.PathJoin(f.Path, markName) }

// ReadMark returns the log's mark. Its error wraps ErrDamaged if the file is missing, cut or changed.
func (f Folder) ReadMark() (Mark, error) {
	file, err := f.open(f.markFileName())
	if err != nil {
		return Mark{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, markSize+1))
	if err != nil {
		return Mark{}, asDamage(err, f.markFileName(), 0)
	}
	if len(data) == markSize {
		m := Mark{
			Synced:     binary.BigEndian.Uint64(data[4:]),
			Segment:    binary.BigEndian.Uint64(data[12:]),
			Checkpoint: binary.BigEndian.Uint64(data[20:]),
		}
		if string(m.encode()) == string(data) {
			return m, nil
		}
	}
	return Mark{}, damaged(f.markFileName(), "it fails its checksum")
}

// AdvanceMark moves a mark up to what the frames from an address on prove. No frame is begun until the one maxUnsynced
// before it is on the disk. So even if a loss of power has left the mark behind, only the last few frames can be torn.
func (f Folder) AdvanceMark(m Mark, from Address) (Mark, error) {
	err := f.Salvage(from, func(r Record) error {
		if r.Sequence > m.Synced+maxUnsynced {
			m.Synced = r.Sequence - maxUnsynced
			m.Segment = max(m.Segment, r.Segment)
		}
		return nil
	})
	return m, err
}

// WriteMark replaces the mark's file all at once.
func (f Folder) WriteMark(m Mark) error {
	draft := f.markFileName() + draftSuffix
	file, err := f.FS.Create(draft, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(m.encode())
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := f.FS.Rename(draft, f.markFileName()); err != nil {
		return err
	}
	return SyncDir(f.FS, f.Path)
}
