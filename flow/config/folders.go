package config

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
	// offered is Config.Files, and besideFile is the flow file's folder. Each is absolute, or empty if there is none.
	offered, besideFile string
	// secrets are the files and folders that may not be named, wherever they are.
	secrets []string
}

func foldersOf(c Config, store *redis.Options) (all Folders, err error) {
	if c.Files != "" {
		if info, err := os.Stat(c.Files); err != nil || !info.IsDir() {
			return all, strict.Errorf("files", "there is no folder %s", c.Files)
		}
		if all.offered, err = filepath.Abs(c.Files); err != nil {
			return all, err
		}
	}
	if c.dir != "" {
		dir, err := filepath.Abs(c.dir)
		if err != nil {
			return all, err
		}
		// A flow file in the root, as in a container, must not open up the whole machine.
		if isRoot := filepath.Dir(dir) == dir; !isRoot {
			all.besideFile = dir
		}
	}
	all.secrets = secretPaths(c, store)
	return all, nil
}

func secretPaths(c Config, store *redis.Options) []string {
	secrets := []string{c.path, c.TLS.Key, c.UpstreamTLS.Key, c.Journal.File}
	if store == nil {
		secrets = append(secrets, cmp.Or(c.Shelf, DefaultShelf))
	} else {
		secrets = append(secrets, store.SecretFiles()...)
		secrets = append(secrets, c.Bodies)
	}
	for _, f := range c.Flows {
		if f.UpstreamTLS.Key != "" {
			secrets = append(secrets, f.UpstreamTLS.Key)
		}
	}
	return secrets
}

// Find returns the absolute path of a file that lies within one of the folders, with links followed. A relative
// path begins at the first folder that has it. The error says nothing of what lies outside.
func (all Folders) Find(path string) (string, error) {
	dirs := slices.DeleteFunc([]string{all.offered, all.besideFile}, func(dir string) bool { return dir == "" })
	if len(dirs) == 0 {
		return "", errors.New("the API reads no file on this server; to let it, start the server with --files FOLDER")
	}
	for _, dir := range dirs {
		full := filepath.Clean(path)
		if !filepath.IsAbs(path) {
			full = filepath.Join(dir, path)
		}
		realDir, dirErr := filepath.EvalSymlinks(dir)
		realPath, pathErr := filepath.EvalSymlinks(full)
		relative, err := filepath.Rel(realDir, realPath)
		if errors.Join(dirErr, pathErr, err) != nil || !filepath.IsLocal(relative) {
			continue
		}
		if hiddenName.MatchString(filepath.ToSlash(relative)) || all.isSecret(realPath) {
			return "", fmt.Errorf("%.200q may hold secrets, so the API does not read it", path)
		}
		return full, nil
	}
	return "", fmt.Errorf("there is no %.200q under %s, and the API reads no other file on this server; see --files",
		path, strings.Join(dirs, " or "))
}

// hiddenName fits a path that has a name such as .env. Kubernetes keeps mounted files under names with two dots.
var hiddenName = regexp.MustCompile(`(^|/)\.[^./]`)

// isSecret reports whether a path, which has no links, is one of the secrets or lies within one.
func (all Folders) isSecret(path string) bool {
	if parent := filepath.Dir(path); parent != path && all.isSecret(parent) {
		return true
	}
	info, err := os.Stat(path)
	return err == nil && slices.ContainsFunc(all.secrets, func(secret string) bool {
		other, err := os.Stat(secret)
		return err == nil && os.SameFile(info, other)
	})
}

// Confine refuses a flow that names files outside the folders, and otherwise returns it with those files found.
// The flow may go on naming the preset and the certificates of current, which is the flow that it replaces.
func (all Folders) Confine(f, current Flow) (_ Flow, err error) {
	// A client's key stays with the upstream for which the operator gave it.
	sameClient := f.UpstreamTLS == current.UpstreamTLS && slices.Equal(f.Upstream, current.Upstream)
	for _, file := range []struct {
		key     string
		path    *string
		allowed bool
	}{
		{"preset", &f.Preset, f.Preset == current.Preset || !isPresetFile(f.Preset)},
		{"upstream_tls.ca", &f.UpstreamTLS.CA, f.UpstreamTLS.CA == current.UpstreamTLS.CA},
		{"upstream_tls.cert", &f.UpstreamTLS.Cert, sameClient},
		{"upstream_tls.key", &f.UpstreamTLS.Key, sameClient},
	} {
		if *file.path == "" || file.allowed {
			continue
		}
		if *file.path, err = all.Find(*file.path); err != nil {
			return f, strict.At(file.key, err)
		}
	}
	if isPresetFile(f.Preset) {
		// The preset's own error is withheld, since it would quote a file that may be no preset at all.
		if _, err := LoadPreset(f.Preset); err != nil {
			return f, strict.Errorf("preset", "%s is not a valid preset; on the server, `deviceflow presets FILE` says why", f.Preset)
		}
	}
	// A reply shows its whole file to any device, so that file must be one that the operator has offered.
	onlyOffered := Folders{offered: all.offered, secrets: all.secrets}
	if f, err = withReplyFiles(f, onlyOffered.fill); err != nil {
		return f, err
	}
	return withFiles(f, all.fill)
}

// fill reads a file's contents from the folders, unless it has them.
func (all Folders) fill(file *strategy.File) error {
	if file.Data != nil || file.Path == "" {
		return nil
	}
	path, err := all.Find(file.Path)
	if err != nil {
		return err
	}
	file.Data, err = readFile(path)
	return err
}
