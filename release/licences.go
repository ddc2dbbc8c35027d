package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// noticesHead has the credit that the FreeType licence asks for.
const noticesHead = `The programs in this archive contain Go's runtime and library, and the modules below.
They are based in part on the work of the FreeType Team, under the FreeType Project License.
`

// licenceName matches the files, and the folders of files, that hold a licence or a notice.
var licenceName = regexp.MustCompile(`(?i)^(third_party_)?(licen[cs]es?|copying|notice|patents)([-_.].*)?$`)

// A module is code that is linked into a program.
type module struct {
	Path, Version, Dir string
	Main               bool

	// folders has the folders of the linked packages and their parents, relative to Dir.
	folders map[string]bool
}

// notices returns the licences of all that a target's programs link.
func (s *source) notices(target platform, phones platforms) ([]byte, error) {
	goroot, err := s.runGo(host, "env", "GOROOT")
	if err != nil {
		return nil, err
	}
	modules := map[string]*module{"Go": {Path: "Go", Dir: strings.TrimSpace(goroot), folders: map[string]bool{".": true}}}
	if err := s.addModules(modules, mainPackage, target); err != nil {
		return nil, err
	}
	for _, phone := range phones {
		if err := s.addModules(modules, phonePackage, phone); err != nil {
			return nil, err
		}
	}
	text := bytes.NewBufferString(noticesHead)
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		if err := modules[name].writeLicences(text); err != nil {
			return nil, fmt.Errorf("gather the licences of %s: %w", name, err)
		}
	}
	return text.Bytes(), nil
}

// addModules adds the modules that a program links for a platform.
func (s *source) addModules(modules map[string]*module, pkg string, p platform) error {
	list, err := s.runGo(p, "list", "-deps", "-json=Dir,Module", pkg)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(strings.NewReader(list))
	for decoder.More() {
		var linked struct {
			Dir    string
			Module *module
		}
		if err := decoder.Decode(&linked); err != nil {
			return err
		}
		m := linked.Module
		if m == nil || m.Main {
			continue
		}
		if modules[m.Path] == nil {
			m.folders = map[string]bool{".": true}
			modules[m.Path] = m
		}
		// A package that was copied in from elsewhere has its own licence, below the module's root.
		folder, err := filepath.Rel(m.Dir, linked.Dir)
		if err != nil {
			return err
		}
		for folder = filepath.ToSlash(folder); folder != "."; folder = path.Dir(folder) {
			modules[m.Path].folders[folder] = true
		}
	}
	return nil
}

// writeLicences appends the module's licences to text. It fails if there are none, since the module could then not be passed on.
func (m *module) writeLicences(text *bytes.Buffer) error {
	files := os.DirFS(m.Dir)
	before := text.Len()
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		wanted := slices.ContainsFunc(strings.Split(name, "/"), licenceName.MatchString) && path.Ext(name) != ".go"
		switch {
		case err != nil:
			return err
		case entry.IsDir() && !wanted && !m.folders[name]:
			return fs.SkipDir
		case entry.IsDir() || !wanted:
			return nil
		}
		licence, err := fs.ReadFile(files, name)
		fmt.Fprintf(text, "\n==== %s: %s ====\n\n%s\n", strings.TrimSpace(m.Path+" "+m.Version), name, bytes.TrimRight(licence, "\r\n"))
		return err
	})
	if err == nil && text.Len() == before {
		err = fmt.Errorf("there is none in %s", m.Dir)
	}
	return err
}
