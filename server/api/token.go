package api

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// TokenVariable names the environment variable that, if set, is the token.
const TokenVariable = "DEVICEFLOW_TOKEN"

// Token returns the token of this user's proxies, and says where it came from.
func Token() (token, source string, err error) {
	token = strings.TrimSpace(os.Getenv(TokenVariable))
	if token != "" {
		return token, TokenVariable, nil
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", "", fmt.Errorf("no place for the control API's token (%w): set %s", err, TokenVariable)
	}
	source = filepath.Join(dir, "deviceflow", "token")
	data, err := os.ReadFile(source)
	token = strings.TrimSpace(string(data))
	if err == nil && token == "" {
		err = fmt.Errorf("%s is empty", source)
	}
	if err != nil {
		return "", source, fmt.Errorf("no token for the control API (%w): set %s", err, TokenVariable)
	}
	return token, source, nil
}

// EnsureToken is like [Token], but creates the token's file if there is none yet.
func EnsureToken() (token, source string, err error) {
	token, source, err = Token()
	if !errors.Is(err, fs.ErrNotExist) {
		return token, source, err
	}
	if err := writeToken(source); err != nil {
		return "", "", fmt.Errorf("cannot keep the control API's token (%w): set %s", err, TokenVariable)
	}
	return Token()
}

// writeToken writes a new token to a temporary file, and then links that file to path. A link never replaces a file,
// so proxies that start together all end up with the same token.
func writeToken(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), "token-") // Only its owner can read the file.
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.WriteString(rand.Text() + "\n")
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Link(f.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
