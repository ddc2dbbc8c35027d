//go:build unix

package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/simdc/deviceflow/phones"
)

func TestPhonesFilesInTheManualAndTheExamplesLoad(t *testing.T) {
	if _, err := phones.Load(repository + "/examples/phones/phones.yaml"); err != nil {
		t.Error(err)
	}
	eachBlock(t, "yaml phones", func(t *testing.T, block string) {
		path := filepath.Join(t.TempDir(), "phones.yaml")
		err := os.WriteFile(path, []byte(block), 0o600)
		if err == nil {
			_, err = phones.Load(path)
		}
		if err != nil {
			t.Fatal(err)
		}
	})
}
