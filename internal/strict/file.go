package strict

import (
	"fmt"
	"io"
	"os"

	"github.com/simdc/deviceflow/internal/units"
)

// ReadFile reads a user's file of at most limit bytes. what names the kind of file in an error, as in "a flow file".
// Errors are of type *Error, and name the path.
func ReadFile(path string, limit units.Size, what string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, &Error{Err: err}
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if err == nil && int64(len(data)) > int64(limit) {
		err = fmt.Errorf("%s is over the limit of %v for %s", path, limit, what)
	}
	if err != nil {
		return nil, &Error{Err: err}
	}
	return data, nil
}
