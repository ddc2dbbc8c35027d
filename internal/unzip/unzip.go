// Package unzip unpacks the zip archives in which a task's files travel.
package unzip

import (
	"archive/zip"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/flate"
)

// Into unpacks an archive into the new folder root. It also makes dir, a folder beneath root that may hold no file.
func Into(root, dir string, archive io.ReaderAt, size int64) error {
	files, err := zip.NewReader(archive, size)
	if err != nil {
		return err
	}
	files.RegisterDecompressor(zip.Deflate, flate.NewReader)
	if err := os.CopyFS(root, files); err != nil {
		return err
	}
	return os.MkdirAll(filepath.Join(root, dir), 0o700)
}
