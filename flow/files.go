package flow

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/strategy"
)

// MaxTable limits a file that a strategy names, as it is on disk.
const MaxTable Size = 64 << 20

// ReadFiles returns spec with the contents of the traces and other tables that it names, unless it
// has them already. Relative paths begin at dir.
func ReadFiles(spec strategy.Spec, dir string) (strategy.Spec, error) {
	return spec.WithFiles((&tableReader{dir: dir}).fill)
}

// A tableReader reads each file once, however many flows name it. It is safe for concurrent use.
type tableReader struct {
	dir string

	mu   sync.Mutex
	read map[string]strategy.File // by path as given
}

func (r *tableReader) fill(f *strategy.File) (err error) {
	if f.Data != nil {
		f.SHA256 = digestOf(f.Data)
		return nil
	} else if f.Path == "" {
		return errors.New("give the path of a file")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if known, ok := r.read[f.Path]; ok {
		*f = known
		return nil
	}
	path := f.Path
	if !filepath.IsAbs(path) {
		path = filepath.Join(r.dir, path)
	}
	if f.Data, err = readTable(path); err != nil {
		return err
	}
	if f.SHA256 = digestOf(f.Data); r.read == nil {
		r.read = map[string]strategy.File{}
	}
	r.read[f.Path] = *f
	return nil
}

func readTable(path string) ([]byte, error) {
	return strict.ReadFile(path, MaxTable, "a table; gzip it")
}

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// files are the contents of the tables and bodies that a flow names, by digest. They are stored with
// the flow, because a replica may not have the files, and a closed round outlives a change to them.
type files map[string][]byte

// withFiles returns a copy of f in which fill has been given each file that it names.
func (f Flow) withFiles(fill func(*strategy.File) error) (_ Flow, err error) {
	if f.Strategy, err = f.Strategy.WithFiles(fill); err != nil {
		return f, strict.At("strategy", err)
	}
	return f.withReplyFiles(fill)
}

// withReplyFiles is withFiles for the bodies of replies alone.
func (f Flow) withReplyFiles(fill func(*strategy.File) error) (_ Flow, err error) {
	if f.AckReply, err = f.AckReply.withFile(fill); err != nil {
		return f, strict.At("ack_reply", err)
	}
	f.DropReply, err = f.DropReply.withFile(fill)
	return f, strict.At("drop_reply", err)
}

func filesOf(f Flow) files {
	all := files{}
	_, _ = f.withFiles(func(file *strategy.File) error {
		all[file.SHA256] = file.Data
		return nil
	})
	return all
}

func (all files) fill(f *strategy.File) error {
	if f.Data = all[f.SHA256]; f.Data == nil {
		return fmt.Errorf("the contents of %s are not stored", f.Path)
	}
	return nil
}

// keepFiles adds to the record that is to replace f's the tables that its rounds may still need.
func (f *flow) keepFiles(ctx context.Context, r *record) error {
	if len(f.settings.Load().record.Files) == 0 {
		return nil
	}
	s := f.settings.Load()
	state, _, err := f.shelf.State(ctx)
	inForce := filesOf(Flow{Strategy: s.Strategy})
	for digest, data := range s.record.Files {
		if inForce[digest] != nil || bytes.Contains(state, []byte(digest)) {
			r.Files[digest] = data
		}
	}
	return err
}

// withStoredFiles lets settings that were shown be put back: a table that has the path and the digest
// of one in force is not read again.
func (p *Proxy) withStoredFiles(f Flow) Flow {
	current := p.catalog.Load().byID[f.ID]
	if current == nil {
		return f
	}
	stored := current.settings.Load().Flow
	f, _ = f.withFiles(func(given *strategy.File) error {
		_, err := stored.withFiles(func(had *strategy.File) error {
			if given.Data == nil && given.Path == had.Path && given.SHA256 == had.SHA256 {
				given.Data = had.Data
			}
			return nil
		})
		return err
	})
	return f
}
