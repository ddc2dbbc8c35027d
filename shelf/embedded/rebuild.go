package embedded

import (
	"errors"
	"os"
	"time"

	"github.com/simdc/deviceflow/shelf/internal/local"
	"github.com/simdc/deviceflow/shelf/internal/segment"
)

// A migration and a repair both build a new store in a folder within the old one, and leave the old store as it is meanwhile.
// Renaming that folder commits the rebuild. Its contents are then swapped with the old store's, in steps that
// the next start can finish.
const (
	draftName    = "rebuilding"
	migratedName = "migrated"
	repairedName = "repaired"
	// replacedName is where the old store's entries go, within the committed folder.
	replacedName = "replaced"

	// Format 1 had these folders beside its index.
	bodiesName = "bodies"
	blobsName  = "blobs"
)

// migrate converts a store of format 1. It needs room for a copy of what that store holds.
func (l location) migrate() error {
	l.log.Info("converting the shelf to a new format, which earlier versions cannot read", "shelf", l.dir)
	index, err := l.openIndexReadOnly()
	if err != nil {
		return err
	}
	old := local.Format1{
		Scan: func(from, to []byte, visit func(key, value []byte) bool) error {
			return scanRaw(index, from, to, visit)
		},
		Bodies: os.DirFS(l.path(bodiesName)),
		Blobs:  os.DirFS(l.path(blobsName)),
	}
	if err := errors.Join(l.buildDraft(old.CopyTo), index.Close()); err != nil {
		return err
	}
	if err := l.move(l.path(draftName), l.path(migratedName)); err != nil {
		return err
	}
	return l.finishRebuild()
}

// buildDraft makes a new store in the draft's folder, has it filled, and closes it.
func (l location) buildDraft(fill func(local.Engine) error) error {
	draft := l
	draft.dir = l.path(draftName)
	if err := draft.makeDir(); err != nil {
		return err
	}
	e, err := draft.startEngine(findings{})
	if err == nil {
		err = errors.Join(fill(e), e.Close())
	}
	if err != nil {
		return errors.Join(err, l.fs.RemoveAll(draft.dir))
	}
	return nil
}

// finishRebuild discards a rebuild that was not committed, and completes one that was.
func (l location) finishRebuild() error {
	_, err := l.finishRepair()
	if err != nil {
		return err
	}
	if committed, err := l.install(migratedName); err != nil || !committed {
		return errors.Join(err, l.fs.RemoveAll(l.path(draftName)))
	}
	// Once it is a draft again, the folder is deleted without another look at what is left in it.
	if err := l.move(l.path(migratedName), l.path(draftName)); err != nil {
		return err
	}
	return l.fs.RemoveAll(l.path(draftName))
}

// finishRepair completes a repair that was committed, if there is one, and returns the folder that now has the old store.
func (l location) finishRepair() (kept string, _ error) {
	if committed, err := l.install(repairedName); err != nil || !committed {
		return "", err
	}
	kept = l.path("damaged-" + time.Now().UTC().Format("20060102-150405.000"))
	if err := l.moveIfThere(l.path(repairedName, replacedName), kept); err != nil {
		return "", err
	}
	return kept, l.fs.Remove(l.path(repairedName))
}

// install swaps the store in a committed folder with the present one, and reports whether there is such a folder.
func (l location) install(committed string) (bool, error) {
	if exists, err := l.exists(committed); err != nil || !exists {
		return false, err
	}
	for _, name := range []string{bodiesName, blobsName, segmentsName, indexName} {
		// The new index moves last. So while it has not, an entry is old unless it is the new segments.
		waiting := indexName
		if name == segmentsName {
			waiting = segmentsName
		}
		if exists, err := l.exists(committed, waiting); err != nil {
			return true, err
		} else if !exists {
			continue
		}
		if err := l.fs.MkdirAll(l.path(committed, replacedName), 0o700); err != nil {
			return true, err
		}
		if err := l.moveIfThere(l.path(name), l.path(committed, replacedName, name)); err != nil {
			return true, err
		}
		if err := l.moveIfThere(l.path(committed, name), l.path(name)); err != nil {
			return true, err
		}
	}
	return true, nil
}

// move renames a file or a folder durably.
func (l location) move(from, to string) error {
	if err := l.fs.Rename(from, to); err != nil {
		return err
	}
	return errors.Join(segment.SyncDir(l.fs, l.fs.PathDir(to)), segment.SyncDir(l.fs, l.fs.PathDir(from)))
}

func (l location) moveIfThere(from, to string) error {
	if _, err := l.fs.Stat(from); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return l.move(from, to)
}
