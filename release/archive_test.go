package main

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestAZipKeepsContentsModesAndTheTime(t *testing.T) {
	committed := time.Date(2027, 3, 14, 9, 30, 0, 0, time.UTC)
	packed, err := packZip(under("folder", []file{{"docs/a.md", 0o644, []byte("text")}, {"deviceflow.exe", 0o755, nil}}), committed)
	if err != nil {
		t.Fatal(err)
	}
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		t.Fatal(err)
	}
	if text, err := fs.ReadFile(archive, "folder/docs/a.md"); string(text) != "text" {
		t.Errorf("read %q (error: %v)", text, err)
	}
	if first := archive.File[0]; first.Name != "folder/deviceflow.exe" || first.Mode() != 0o755 || !first.Modified.Equal(committed) {
		t.Errorf("the first file is %s, %v, %v", first.Name, first.Mode(), first.Modified)
	}
}

func TestAModuleWithoutALicenceStopsTheRelease(t *testing.T) {
	m := module{Dir: t.TempDir(), folders: map[string]bool{".": true}}
	if err := os.WriteFile(filepath.Join(m.Dir, "license.go"), []byte("package m"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := m.writeLicences(new(bytes.Buffer)); err == nil {
		t.Error("it was let through")
	}
}

func TestTheCheckFindsWhatOnlyOneTargetCannotCompile(t *testing.T) {
	src := source{root: t.TempDir()}
	for name, text := range map[string]string{
		"go.mod":             "module m\n",
		"m.go":               "package m\n",
		"m_windows_arm64.go": "package m\nvar _ = missing\n",
	} {
		if err := os.WriteFile(filepath.Join(src.root, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	err := src.check(platforms{{"windows", "amd64"}, {"windows", "arm64"}}, nil)
	if err == nil || !strings.Contains(err.Error(), "windows/arm64") {
		t.Errorf("got %v", err)
	}
}
