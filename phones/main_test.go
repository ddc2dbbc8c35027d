package phones_test

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig/phonerig"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/phones"
)

var programs string

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // These tests mostly wait. The command line is parsed later, and wins.
	var err error
	if programs, err = os.MkdirTemp("", "deviceflow-programs-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(programs)
	m.Run()
}

var build = sync.OnceValue(func() error { return phonerig.BuildProgram(context.Background(), programs) })

// cluster finds a lab's phones. Its stages are short, and the rest of config is kept.
func cluster(t *testing.T, lab *phonerig.Lab, config phones.Config) *phones.Cluster {
	t.Helper()
	if config.Programs == "" {
		if err := build(); err != nil {
			t.Fatal(err)
		}
		config.Programs = programs
	}
	config.Servers = append([]string{lab.Server.Address}, config.Servers...)
	config.Stage = units.Duration(200 * time.Millisecond)
	config.Every = units.Duration(100 * time.Millisecond)
	c, err := phones.New(config, nil)
	if err == nil {
		err = c.Find(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func with(p phonerig.Profile, change func(*phonerig.Profile)) phonerig.Profile {
	change(&p)
	return p
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// hostile would run a command, or fall into several words, if any of it were read by a shell.
const hostile = `a b';touch "$HOME"; $(echo out) * &`
