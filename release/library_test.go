//go:build linux

package main

import (
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/simdc/deviceflow/internal/rig"
)

const modulePath = "github.com/simdc/deviceflow"

func TestAnotherModuleRunsTheLibrarysExamples(t *testing.T) {
	src, dir := clone(t), t.TempDir()
	for _, name := range []string{"go.sum", "flow/example_test.go", "strategy/example_test.go"} {
		path := filepath.Join(dir, name)
		_ = os.MkdirAll(filepath.Dir(path), 0o755) // the write tells of a failure
		if err := os.WriteFile(path, []byte(read(t, src.root, name)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	output(t, dir, nil, "go", "mod", "init", "example.com/other")
	output(t, dir, nil, "go", "mod", "edit", "-require", modulePath+"@v0.0.0", "-replace", modulePath+"="+src.root)
	printed := output(t, dir, []string{"GOWORK=off"}, "go", "test", "-mod=mod", "-vet=off", "-v", "./...")
	rig.Contains(t, printed, "--- PASS: Example ", "other/flow", "other/strategy")
}

// Another module cannot name a type from internal/, so each that the API reaches needs a public alias.
func TestTheLibrarysAPIHasPublicNames(t *testing.T) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, modulePath+"/flow", modulePath+"/strategy")
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatal("the packages do not load:", err)
	}
	reached := reach{}
	var aliased []types.Type
	for _, pkg := range loaded {
		for _, name := range pkg.Types.Scope().Names() {
			object := pkg.Types.Scope().Lookup(name)
			reached.addObject(object, pkg.Name)
			if _, isType := object.(*types.TypeName); isType && object.Exported() {
				aliased = append(aliased, object.Type())
			}
		}
	}
	internal := 0
	for named, way := range reached {
		if strings.Contains(named.String(), modulePath+"/internal/") {
			internal++
			if !slices.ContainsFunc(aliased, func(alias types.Type) bool { return types.Identical(alias, named) }) {
				t.Errorf("%s has the type %s", way, named)
			}
		}
	}
	if internal == 0 {
		t.Error("the search did not even find the type behind strategy.Duration")
	}
}

// reach has the module's types that a caller can meet, each with a way to it.
type reach map[*types.Named]string

func (r reach) addObject(object types.Object, way string) {
	if object.Exported() {
		r.add(object.Type(), way+"."+object.Name())
	}
}

func (r reach) add(typ types.Type, way string) {
	switch typ := types.Unalias(typ).(type) {
	case *types.Named:
		if r[typ] != "" || !strings.HasPrefix(typ.String(), modulePath) {
			return
		}
		r[typ] = way
		r.add(typ.Underlying(), way)
		for method := range typ.Methods() {
			r.addObject(method, way)
		}
	case *types.Struct:
		for field := range typ.Fields() {
			r.addObject(field, way)
		}
	case *types.Interface:
		for method := range typ.Methods() {
			r.addObject(method, way)
		}
	case *types.Signature:
		r.add(typ.Params(), way)
		r.add(typ.Results(), way)
	case *types.Tuple:
		for variable := range typ.Variables() {
			r.add(variable.Type(), way)
		}
	case interface{ Elem() types.Type }:
		r.add(typ.Elem(), way)
	}
}
