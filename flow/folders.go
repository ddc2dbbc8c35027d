package flow

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/shelf/redis"
	"github.com/simdc/deviceflow/strategy"
)

// Folders are the folders of this machine whose files a caller of the control API may name.
type Folders struct {
	paths   []string // absolute
	offered string   // the one of them that the operator gave for this purpose, if any
	secrets []string // files and folders that may not be named, wherever they are
}

// folders returns Config.Files and the flow file's folder. That one is left out if it is the root of all.
func (c Config) folders(store *redis.Options) (all Folders, err error) {
	if c.Files != "" {
		if info, err := os.Stat(c.Files); err != nil || !info.IsDir() {
			return all, strict.Errorf("files", "there is no folder %s", c.Files)
		}
	}
	for _, dir := range []string{c.Files, c.dir} {
		absolute, err := filepath.Abs(dir)
		if err != nil {
			return all, err
		}
		if dir != "" && (dir == c.Files || filepath.Dir(absolute) != absolute) {
			all.paths = append(all.paths, absolute)
		}
		if dir != "" && dir == c.Files {
			all.offered = absolute
		}
	}
	all.secrets = []string{c.path, c.TLS.Key, c.UpstreamTLS.Key, c.Journal.File}
	if store == nil {
		all.secrets = append(all.secrets, cmp.Or(c.Shelf, DefaultShelf))
	} else {
		all.secrets = append(all.secrets, store.SecretFiles()...)
	}
	for _, f := range c.Flows {
		if f.UpstreamTLS.Key != "" {
			all.secrets = append(all.secrets, f.UpstreamTLS.Key)
		}
	}
	return all, nil
}

// Folders returns the folders that the control API may read.
func (p *Proxy) Folders() Folders { return p.latest().folders }

// Find returns the absolute path of a file that lies within one of the folders, links followed. A relative
// path begins at the first folder that has it. The error says nothing of what lies outside.
func (all Folders) Find(path string) (string, error) {
	if len(all.paths) == 0 {
		return "", errors.New("the API reads no file on this server; to let it, start the server with --files FOLDER")
	}
	for _, dir := range all.paths {
		full := filepath.Clean(path)
		if !filepath.IsAbs(path) {
			full = filepath.Join(dir, path)
		}
		realDir, noDir := filepath.EvalSymlinks(dir)
		realPath, noFile := filepath.EvalSymlinks(full)
		relative, err := filepath.Rel(realDir, realPath)
		switch {
		case errors.Join(noDir, noFile, err) != nil || !filepath.IsLocal(relative):
		case hiddenName.MatchString(filepath.ToSlash(relative)) || all.secret(realPath):
			return "", fmt.Errorf("%.200q may hold secrets, so the API does not read it", path)
		default:
			return full, nil
		}
	}
	return "", fmt.Errorf("there is no %.200q under %s, and the API reads no other file on this server; see --files",
		path, strings.Join(all.paths, " or "))
}

// hiddenName fits a path that has a name such as .env. Kubernetes keeps mounted files under names with two dots.
var hiddenName = regexp.MustCompile(`(^|/)\.[^./]`)

// secret reports whether a path, which has no links, is one of the secrets or lies within one.
func (all Folders) secret(path string) bool {
	if parent := filepath.Dir(path); parent != path && all.secret(parent) {
		return true
	}
	info, err := os.Stat(path)
	return err == nil && slices.ContainsFunc(all.secrets, func(secret string) bool {
		other, err := os.Stat(secret)
		return err == nil && os.SameFile(info, other)
	})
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
	if isPresetFile(f.Preset) {
		if _, err := LoadPreset(f.Preset); err != nil { // which would quote a file that may be no preset at all
			return f, strict.Errorf("preset", "%s is not a valid preset; on the server, `deviceflow presets FILE` says why", f.Preset)
		}
	}

	// A reply shows its whole file to any device, so it may not be just any file beside the flow file.
	if f, err = f.withReplyFiles(folders.onlyOffered().fill); err != nil {
		return f, err
	}
	return f.withFiles(folders.fill)
}

func (all Folders) onlyOffered() Folders {
	if all.paths = nil; all.offered != "" {
		all.paths = []string{all.offered}
	}
	return all
}

// fill reads a file's contents, unless it has them.
func (all Folders) fill(file *strategy.File) error {
	if file.Data != nil || file.Path == "" {
		return nil
	}
	path, err := all.Find(file.Path)
	if err == nil {
		file.Data, err = readTable(path)
	}
	return err
}
