package engine

import (
	"errors"
	"fmt"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
)

// Choose returns the index of word among the known words, whatever its letter case and its use of
// hyphens or underscores.
func Choose(word string, known ...string) (int, error) {
	for i, candidate := range known {
		if SameName(word, candidate) {
			return i, nil
		}
	}
	return 0, fmt.Errorf("%.60q is unknown; did you mean %s? (known: %.300s)", word, strict.Nearest(word, known), strings.Join(known, ", "))
}

// SameName reports whether two names are equal, apart from letter case and hyphens for underscores.
func SameName(a, b string) bool { return fold(a) == fold(b) }

func fold(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimSpace(name), "-", "_"))
}

// Names numbers the things of one kind that a scenario declares.
type Names struct {
	List   []string
	number map[string]int
}

// Declare adds a name, which must be new.
func (n *Names) Declare(name string) error {
	if name == "" {
		return errors.New("give a name")
	}
	if _, taken := n.Find(name); taken {
		return fmt.Errorf("the name %.60q is given twice", name)
	}
	if n.number == nil {
		n.number = map[string]int{}
	}
	n.number[fold(name)] = len(n.List)
	n.List = append(n.List, name)
	return nil
}

// Find returns the number of a name, if it was declared.
func (n *Names) Find(name string) (int, bool) {
	i, ok := n.number[fold(name)]
	return i, ok
}

// Lookup is Find with an error that suggests the nearest name.
func (n *Names) Lookup(name string) (int, error) {
	if i, ok := n.Find(name); ok {
		return i, nil
	}
	return Choose(name, n.List...)
}
