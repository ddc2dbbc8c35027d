package api_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/server/api"
)

// newHome gives the test a home of its own, and no token.
func newHome(t *testing.T) string {
	t.Helper()
	home := t.TempDir()
	for _, variable := range append(rig.Environment(home), api.TokenVariable+"=") {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return home
}

func TestProxiesThatStartTogetherMakeOnePrivateToken(t *testing.T) {
	home := newHome(t)
	_, _, err := api.Token()
	rig.Contains(t, fmt.Sprint(err), "no token", api.TokenVariable)

	made := make([]string, 8)
	var starting sync.WaitGroup
	for i := range made {
		starting.Go(func() { made[i], _, _ = api.EnsureToken() })
	}
	starting.Wait()
	token, file, err := api.Token()
	if err != nil || len(token) < 20 || !strings.HasPrefix(file, home) || !slices.Equal(slices.Compact(made), []string{token}) {
		t.Fatalf("made %q, and then found %q in %s (error: %v)", made, token, file, err)
	}
	if files, err := os.ReadDir(filepath.Dir(file)); len(files) != 1 {
		t.Errorf("the folder has %v (error: %v)", files, err)
	}
	info, err := os.Stat(file)
	if err != nil {
		t.Fatal(err)
	}
	if info.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the file's mode is %v", info.Mode())
	}

	if err := os.WriteFile(file, []byte("\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, _, err = api.EnsureToken()
	rig.Contains(t, fmt.Sprint(err), "is empty")
}

func TestTheVariableIsTheToken(t *testing.T) {
	home := newHome(t)
	t.Setenv(api.TokenVariable, "given\n")
	if token, source, err := api.EnsureToken(); token != "given" || source != api.TokenVariable {
		t.Errorf("got %q from %s (error: %v)", token, source, err)
	}
	if files, err := os.ReadDir(home); len(files) > 0 {
		t.Errorf("the home has %v (error: %v)", files, err)
	}
}
