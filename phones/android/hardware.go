package android

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Properties are a phone's system properties.
type Properties map[string]string

var propertyLine = regexp.MustCompile(`(?m)^\[([^\]]+)\]: \[(.*)\]\r*$`)

// ParseProperties reads the output of getprop.
func ParseProperties(text string) Properties {
	properties := Properties{}
	for _, match := range propertyLine.FindAllStringSubmatch(text, -1) {
		properties[match[1]] = match[2]
	}
	return properties
}

// ABIs returns the kinds of program that the system runs, the best first. The kernel's own kind
// would not do, since a 64-bit kernel may run a 32-bit system.
func (p Properties) ABIs() []string {
	return strings.FieldsFunc(cmp.Or(p["ro.product.cpu.abilist"], p["ro.product.cpu.abi"]), func(r rune) bool { return r == ',' })
}

var archs = map[string]string{"arm64-v8a": "arm64", "armeabi-v7a": "arm", "x86_64": "amd64", "x86": "386", "riscv64": "riscv64"}

// Arch returns Go's name for an ABI, or "".
func Arch(abi string) string { return archs[abi] }

// Archs returns Go's names for all known ABIs.
func Archs() []string { return slices.Sorted(maps.Values(archs)) }

var (
	memTotal = regexp.MustCompile(`MemTotal:\s+(\d+) kB`)
	lastCore = regexp.MustCompile(`^\s*(?:[\d,-]*[,-])?(\d+)\s*$`)
)

// Memory reads /proc/meminfo, in GB of 2^30 bytes.
func Memory(text string) Value { return find(text, memTotal) / (1 << 20) }

// Cores reads /sys/devices/system/cpu/present, which also counts the cores that are asleep.
func Cores(text string) Value { return find(text, lastCore) + 1 }

// Gigahertz reads the cores' files cpuinfo_max_freq, and returns the fastest.
func Gigahertz(text string) Value {
	fastest := Missing()
	for line := range strings.Lines(text) {
		if ghz := Number(line) / 1e6; ghz > fastest.Or(0) {
			fastest = ghz
		}
	}
	return fastest
}
