package config

import (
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

// Files has the contents of the tables and reply bodies that a flow names, by digest. They are stored with
// the flow, because a replica may not have the files, and a closed round outlives a change to them.
type Files map[string][]byte

// FilesOf returns the files of a flow whose files have been read.
func FilesOf(f Flow) Files {
	all := Files{}
	eachFile(f, func(file *strategy.File) { all[file.SHA256] = file.Data })
	return all
}

// Fill gives a file the contents that are stored under its digest.
func (all Files) Fill(file *strategy.File) error {
	file.Data, file.Stored = all[file.SHA256], true
	if file.Data == nil {
		return fmt.Errorf("the contents of %s are not stored", file.Path)
	}
	return nil
}

// ReadFiles returns spec with the contents of the traces and other tables that it names, unless it
// has them already. Relative paths begin at dir.
func ReadFiles(spec strategy.Spec, dir string) (strategy.Spec, error) {
	reader := &fileReader{dir: dir}
	return spec.WithFiles(reader.fill)
}

// ReuseFiles lets settings that were shown to a user be put back. It returns a copy of f in which each file that
// has the path and the digest of one in current has its contents too, and so is not read again.
func ReuseFiles(f, current Flow) Flow {
	return eachFile(f, func(given *strategy.File) {
		eachFile(current, func(known *strategy.File) {
			if given.Data == nil && given.Path == known.Path && given.SHA256 == known.SHA256 {
				given.Data = known.Data
			}
		})
	})
}

// eachFile returns a copy of f in which visit has been given each file that the flow names.
func eachFile(f Flow, visit func(*strategy.File)) Flow {
	visited, _ := withFiles(f, func(file *strategy.File) error {
		visit(file)
		return nil
	})
	return visited
}

// withFiles returns a copy of f in which fill has been given each file that the flow names.
func withFiles(f Flow, fill func(*strategy.File) error) (_ Flow, err error) {
	if f.Strategy, err = f.Strategy.WithFiles(fill); err != nil {
		return f, strict.At("strategy", err)
	}
	return withReplyFiles(f, fill)
}

// withReplyFiles returns a copy of f in which fill has been given the body_file of each reply.
func withReplyFiles(f Flow, fill func(*strategy.File) error) (_ Flow, err error) {
	if f.AckReply, err = f.AckReply.withFile(fill); err != nil {
		return f, strict.At("ack_reply", err)
	}
	f.DropReply, err = f.DropReply.withFile(fill)
	return f, strict.At("drop_reply", err)
}

// A fileReader reads each file once, however many flows name it. It is safe for concurrent use.
type fileReader struct {
	// dir is where relative paths begin.
	dir string

	mu     sync.Mutex
	byPath map[string]strategy.File
}

// fill gives a file its digest, and its contents unless it has them.
func (r *fileReader) fill(file *strategy.File) (err error) {
	if file.Data != nil {
		file.SHA256 = digestOf(file.Data)
		return nil
	}
	if file.Path == "" {
		return errors.New("give the path of a file")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if known, found := r.byPath[file.Path]; found {
		*file = known
		return nil
	}
	path := file.Path
	if !filepath.IsAbs(path) {
		path = filepath.Join(r.dir, path)
	}
	if file.Data, err = readFile(path); err != nil {
		return err
	}
	file.SHA256 = digestOf(file.Data)
	if r.byPath == nil {
		r.byPath = map[string]strategy.File{}
	}
	r.byPath[file.Path] = *file
	return nil
}

func readFile(path string) ([]byte, error) {
	return strict.ReadFile(path, MaxTable, "a table; gzip it")
}

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
