// Package phones manages a cluster of Android phones: it finds and grades them, reserves them for tasks,
// runs operators on them, and measures them.
//
// It serves the deviceflow command, and its names may change in any release.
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
	// ADB is the adb program.
	ADB string `json:"adb"`
	// Servers are the adb servers, each as [Local] or HOST:PORT.
	Servers []string `json:"servers"`
	// Connect has the addresses of phones on the network. The first server connects to them.
	Connect []string `json:"connect"`
	// Programs is the folder that holds deviceflow-phone-ARCH.
	Programs string `json:"programs"`
	Grades   []Rule `json:"grades"`
	// Phones has the settings of single phones, by id or serial.
	Phones map[string]Settings `json:"phones"`

	// Every is the time between two samples.
	Every units.Duration `json:"sample_every"`
	// Stage is the shortest time that each stage but training lasts.
	Stage units.Duration `json:"stage"`
	// Patience is how long a phone may be silent before it counts as lost.
	Patience units.Duration `json:"patience"`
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

const maxFileSize = 4 << 20

// Load reads and checks a phones file. Relative paths in the file start from its folder.
func Load(path string) (Config, error) {
	var c Config
	data, err := strict.ReadFile(path, maxFileSize, "a phones file")
	if err != nil {
		return c, err
	}
	doc, err := strict.Decode(path, data, &c)
	if err != nil {
		return c, err
	}
	if c.Programs != "" {
		c.Programs = resolvePath(filepath.Dir(path), c.Programs)
	}
	if filepath.Base(c.ADB) != c.ADB && c.ADB != "" { // a bare name is on the PATH
		c.ADB = resolvePath(filepath.Dir(path), c.ADB)
	}
	_, err = c.complete()
	return c, doc.Locate(err)
}

// resolvePath makes a path absolute. A relative path starts from dir.
func resolvePath(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	absolute, _ := filepath.Abs(path)
	return cmp.Or(absolute, path)
}

// complete checks c, and returns it with the defaults filled in.
func (c Config) complete() (_ Config, err error) {
	c.Servers = slices.Clone(c.Servers)
	c.Connect = slices.Clone(c.Connect)
	c.Grades = slices.Clone(c.Grades)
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
		if strings.EqualFold(server, Local) {
			c.Servers[i] = Local
			continue
		}
		if c.Servers[i], err = withPort(server, "5037"); err != nil {
			return c, strict.At(fmt.Sprintf("servers[%d]", i), err)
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
		isLast := i == len(c.Grades)-1
		if !isLast && c.Grades[i].unconditional() {
			return c, strict.Errorf(fmt.Sprintf("grades[%d]", i), "has no condition, so it takes every phone from the rules after it")
		}
	}
	if err := completeDuration("sample_every", &c.Every, 10*time.Millisecond, DefaultEvery); err != nil {
		return c, err
	}
	if err := completeDuration("stage", &c.Stage, 10*time.Millisecond, DefaultStage); err != nil {
		return c, err
	}
	err = completeDuration("patience", &c.Patience, 100*time.Millisecond, DefaultPatience)
	return c, err
}

// completeDuration sets *d to fallback if it is zero, and checks that it is not too short.
func completeDuration(key string, d *units.Duration, least, fallback time.Duration) error {
	if *d == 0 {
		*d = units.Duration(fallback)
	}
	if time.Duration(*d) < least {
		return strict.Errorf(key, "%v is too short; the least is %v", *d, least)
	}
	return nil
}

// withPort checks an address, and adds the default port if the address has none.
func withPort(address, defaultPort string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
		port = defaultPort
	}
	badHost := host == "" || host[0] == '-' || strings.ContainsAny(host, " /")
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || badHost {
		return "", fmt.Errorf("expected HOST or HOST:PORT, not %q", address)
	}
	return net.JoinHostPort(host, port), nil
}
