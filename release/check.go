package main

import (
	"fmt"
	"log"
	"os"
	"slices"

	"golang.org/x/tools/go/packages"
)

// check type-checks the module for each target, and the phones' program for each phone, with all that they
// import. That finds what does not compile in a fraction of a build's time, but not what does not link.
func (s *source) check(targets, phones platforms) error {
	for i, p := range slices.Concat(targets, phones) {
		pattern := "./..."
		if i >= len(targets) {
			pattern = phonePackage
		}
		log.Printf("checking %s for %s", pattern, p)
		loaded, err := packages.Load(&packages.Config{
			// NeedDeps together with NeedTypes checks the dependencies from source, and compiles nothing.
			Mode:       packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedTypes,
			Dir:        s.root,
			Env:        append(os.Environ(), p.environment()...),
			BuildFlags: []string{"-pgo=off"},
		}, pattern)
		if err != nil {
			return err
		}
		if packages.PrintErrors(loaded) > 0 {
			return fmt.Errorf("the code does not compile for %s", p)
		}
	}
	return nil
}
