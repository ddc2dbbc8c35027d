package engine

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/simdc/deviceflow/internal/strict"
)

// MaxFile limits a scenario, and each file that is imported.
const MaxFile Size = 16 << 20

// ReadFile reads one of a user's files. Its errors name the file.
func ReadFile(path string) (data []byte, err error) {
	f, err := os.Open(path)
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, int64(MaxFile)+1))
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	} else if len(data) > int(MaxFile) {
		err = fmt.Errorf("the file is over the limit of %v", MaxFile)
	}
	if err != nil {
		return nil, &strict.Error{File: path, Err: err}
	}
	return data, nil
}
