package strategy

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/trace"
)

// MaxRows limits a trace or a table of availability.
const MaxRows = trace.MaxRows

// A File is a table that a strategy names. A flow file gives Path alone.
type File struct {
	Path string `json:"file"`
	// SHA256 is the digest of Data, in hexadecimal. By it a stored spec finds the contents that it had.
	SHA256 string `json:"sha256,omitempty"`
	// Data is the file's contents. The caller sets it, since Compile reads no file itself.
	Data []byte `json:"-"`
	// Stored says that Data comes from a store. An earlier version may have accepted it, so doubts about it are no error.
	Stored bool `json:"-"`
}

// Shorthand reads Path alone.
func (f *File) Shorthand(text string) { *f = File{Path: text} }

// WithFiles returns a copy of s in which fill has been given each file, to set its contents.
func (s Spec) WithFiles(fill func(*File) error) (Spec, error) {
	s = s.clone()
	var first error
	visit := func(key string, f *File) {
		if first == nil {
			first = strict.At(key, fill(f))
		}
	}
	if s.Trace != nil {
		visit("trace", &s.Trace.File)
	}
	for i, c := range s.Curves {
		if c.Trace != nil {
			visit(fmt.Sprintf("curves[%d].trace", i), &c.Trace.File)
		}
	}
	if s.Availability != nil {
		visit("availability", &s.Availability.File)
	}
	return s, first
}

// A fileKey is all that decides how a table is read.
type fileKey struct {
	path   string
	digest [sha256.Size]byte // not File.SHA256, which nobody has checked
	zone   string            // empty for none
}

func (f *File) key(zone *time.Location) fileKey {
	key := fileKey{path: f.Path, digest: sha256.Sum256(f.Data)}
	if zone != nil {
		key.zone = zone.String()
	}
	return key
}

// checkRead returns an error unless the caller has set the contents.
func (f *File) checkRead() error {
	if f.Data == nil {
		return fmt.Errorf("the contents of %q have not been read", f.Path)
	}
	return nil
}

// open finds the table's header.
func (f *File) open(needed ...sheet.Column) (*sheet.Reader, error) {
	if err := f.checkRead(); err != nil {
		return nil, err
	}
	return sheet.Read(f.Path, bytes.NewReader(f.Data), needed...)
}

// eachRow calls read for every row, of which there must be some.
func (f *File) eachRow(r *sheet.Reader, read func() error) error {
	rows := 0
	for r.Next() {
		rows++
		if rows > MaxRows {
			return r.Errorf(-1, "there are more rows than the limit of %d", MaxRows)
		}
		if err := read(); err != nil {
			return err
		}
	}
	if rows == 0 && r.Err() == nil {
		return f.fault(errors.New("there are no rows under the header"))
	}
	return r.Err()
}

// fault places an error in the file as a whole.
func (f *File) fault(err error) error { return &sheet.Error{File: f.Path, Err: err} }
