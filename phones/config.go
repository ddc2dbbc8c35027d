// Package phones manages a cluster of Android phones: it finds and grades them, lends them out,
// runs operators on them, and measures them.
package phones

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/phones/android"
)

// Local names the adb server that adb itself would use, and start.
const Local = "local"

// Config is a phones file. The zero value stands for the phones of the local adb server.
type Config struct {
	ADB      string              `json:"adb"`      // the program
	Servers  []string            `json:"servers"`  // Local, or HOST:PORT
	Connect  []string            `json:"connect"`  // phones on the network, for the first server to connect to
	Programs string              `json:"programs"` // the folder of deviceflow-phone-ARCH
	Grades   []Rule              `json:"grades"`
	Phones   map[string]Settings `json:"phones"` // by id or serial

	Every    units.Duration `json:"sample_every"`
	Stage    units.Duration `json:"stage"`    // the least time of each stage but training
	Patience units.Duration `json:"patience"` // after which a silent phone is lost
}

// Settings are what a phones file says of one phone.
type Settings struct {
	Labels  []string           `json:"labels"`
	Current android.Convention `json:"current"`
}

// The defaults of a [Config].
const (
	DefaultEvery    = time.Second
	DefaultStage    = 15 * time.Second
	DefaultPatience = 10 * time.Second
)

const maxFile = 4 << 20

// Load reads and checks a phones file. Its paths start from its folder.
func Load(path string) (Config, error) {
	var c Config
	data, err := strict.ReadFile(path, maxFile, "a phones file")
	if err != nil {
		return c, err
	}
	doc, err := strict.Decode(path, data, &c)
	if err != nil {
		return c, err
	}
	if c.Programs != "" {
		c.Programs = from(filepath.Dir(path), c.Programs)
	}
	if filepath.Base(c.ADB) != c.ADB && c.ADB != "" { // a bare name is on the PATH
		c.ADB = from(filepath.Dir(path), c.ADB)
	}
	_, err = c.complete()
	return c, doc.Locate(err)
}

// from returns an absolute path for one that may start from dir.
func from(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	absolute, _ := filepath.Abs(path)
	return cmp.Or(absolute, path)
}

// complete checks c, and returns it with the defaults filled in.
func (c Config) complete() (_ Config, err error) {
	c.Servers, c.Connect, c.Grades = slices.Clone(c.Servers), slices.Clone(c.Connect), slices.Clone(c.Grades)
	if len(c.Servers) == 0 {
		c.Servers = []string{Local}
	}
	if len(c.Grades) == 0 {
		c.Grades = defaultGrades()
	}
	if self, err := os.Executable(); c.Programs == "" && err == nil {
		c.Programs = filepath.Dir(self)
	}
	for i, server := range c.Servers {
		if c.Servers[i] = Local; !strings.EqualFold(server, Local) {
			if c.Servers[i], err = withPort(server, "5037"); err != nil {
				return c, strict.At(fmt.Sprintf("servers[%d]", i), err)
			}
		}
	}
	for i, address := range c.Connect {
		if c.Connect[i], err = withPort(address, "5555"); err != nil {
			return c, strict.At(fmt.Sprintf("connect[%d]", i), err)
		}
	}
	for i := range c.Grades {
		if err := c.Grades[i].compile(); err != nil {
			return c, strict.At(fmt.Sprintf("grades[%d]", i), err)
		}
		if r := c.Grades[i]; i+1 < len(c.Grades) && len(r.When)+len(r.Model)+len(r.ABI)+len(r.Labels) == 0 {
			return c, strict.Errorf(fmt.Sprintf("grades[%d]", i), "has no condition, so it takes every phone from the rules after it")
		}
	}
	return c, cmp.Or(
		atLeast("sample_every", &c.Every, 10*time.Millisecond, DefaultEvery),
		atLeast("stage", &c.Stage, 10*time.Millisecond, DefaultStage),
		atLeast("patience", &c.Patience, 100*time.Millisecond, DefaultPatience))
}

func atLeast(key string, d *units.Duration, least, otherwise time.Duration) error {
	if *d = cmp.Or(*d, units.Duration(otherwise)); time.Duration(*d) < least {
		return strict.Errorf(key, "%v is too short; the least is %v", *d, least)
	}
	return nil
}

func withPort(address, standard string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = strings.Trim(address, "[]"), standard
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" || host[0] == '-' || strings.ContainsAny(host, " /") {
		return "", fmt.Errorf("expected HOST or HOST:PORT, not %q", address)
	}
	return net.JoinHostPort(host, port), nil
}
