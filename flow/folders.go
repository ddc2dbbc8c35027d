package flow

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/strategy"
)

// Folders are the folders of this machine whose files a caller of the control API may name.
// Their paths are absolute.
type Folders []string

// folders returns Config.Files and the flow file's folder. That one is left out if it is the root of all.
func (c Config) folders() (all Folders, err error) {
	if c.Files != "" {
		if info, err := os.Stat(c.Files); err != nil || !info.IsDir() {
			return nil, strict.Errorf("files", "there is no folder %s", c.Files)
		}
	}
	for _, dir := range []string{c.Files, c.dir} {
		absolute, err := filepath.Abs(dir)
		if err != nil {
			return nil, err
		}
		if dir != "" && (dir == c.Files || filepath.Dir(absolute) != absolute) {
			all = append(all, absolute)
		}
	}
	return all, nil
}

// Folders returns the folders that the control API may read.
func (p *Proxy) Folders() Folders { return p.latest().folders }

// Find returns the absolute path of a file that lies within one of the folders, links followed. A relative
// path begins at the first folder that has it. The error says nothing of what lies outside.
func (all Folders) Find(path string) (string, error) {
	for _, dir := range all {
		full := path
		if !filepath.IsAbs(path) {
			full = filepath.Join(dir, path)
		}
		realDir, noDir := filepath.EvalSymlinks(dir)
		realPath, noFile := filepath.EvalSymlinks(full)
		if relative, err := filepath.Rel(realDir, realPath); errors.Join(noDir, noFile, err) == nil && filepath.IsLocal(relative) {
			return full, nil
		}
	}
	if len(all) == 0 {
		return "", errors.New("the API reads no file on this server; to let it, start the server with --files FOLDER")
	}
	return "", fmt.Errorf("there is no %.200q under %s, and the API reads no other file on this server; see --files", path, strings.Join(all, " or "))
}

// Confine is for a flow that comes from the control API. It refuses files outside [Proxy.Folders], apart
// from those that the flow of that id has already. Its error is a *ConfigError.
func (p *Proxy) Confine(f Flow) (Flow, error) {
	f, err := p.confine(p.withStoredFiles(f))
	if err != nil {
		return f, &ConfigError{err}
	}
	return f, nil
}

func (p *Proxy) confine(f Flow) (_ Flow, err error) {
	var had Flow
	if current := p.catalog.Load().byID[f.ID]; current != nil {
		had = current.settings.Load().record.Flow
	}
	folders := p.Folders()
	// A client's key stays with the upstream for which the operator gave it.
	keepsTLS := f.UpstreamTLS == had.UpstreamTLS && slices.Equal(f.Upstream, had.Upstream)
	for _, file := range []struct {
		key  string
		path *string
		keep bool
	}{
		{"preset", &f.Preset, f.Preset == had.Preset || !isPresetFile(f.Preset)},
		{"upstream_tls.ca", &f.UpstreamTLS.CA, f.UpstreamTLS.CA == had.UpstreamTLS.CA},
		{"upstream_tls.cert", &f.UpstreamTLS.Cert, keepsTLS},
		{"upstream_tls.key", &f.UpstreamTLS.Key, keepsTLS},
	} {
		if *file.path == "" || file.keep {
			continue
		}
		if *file.path, err = folders.Find(*file.path); err != nil {
			return f, strict.At(file.key, err)
		}
	}

	return f.withFiles(func(file *strategy.File) error {
		if file.Data != nil || file.Path == "" {
			return nil
		}
		path, err := folders.Find(file.Path)
		if err == nil {
			file.Data, err = readTable(path)
		}
		return err
	})
}
