package sorter

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/simdc/deviceflow/sorter/gate"
	"github.com/simdc/deviceflow/sorter/match"
	"github.com/simdc/deviceflow/sorter/passed"
	"github.com/simdc/deviceflow/sorter/relay"
)

// The names in this file stand for names in the packages below, which new code imports directly.

type (
	// Matcher is [match.Matcher].
	Matcher = match.Matcher
	// Locator is [match.Locator].
	Locator = match.Locator
	// Paths is [match.Paths].
	Paths = match.Paths
	// Verdict is [gate.Verdict].
	Verdict = gate.Verdict
	// Result is [gate.Result].
	Result = gate.Result
	// Route is [relay.Route].
	Route = relay.Route
	// FlowState is [relay.FlowState].
	FlowState = relay.FlowState
	// Reply is [relay.Reply].
	Reply = relay.Reply
	// Copy is [relay.Copy].
	Copy = relay.Copy
)

// These constants are those of the packages below.
const (
	Forward   = gate.Forward
	Drop      = gate.Drop
	Supersede = gate.Supersede
	Ready     = gate.Ready
	Reset     = relay.Reset
	MaxPassed = passed.MaxRows
)

// CompilePaths calls [match.CompilePaths].
func CompilePaths(texts []string) (Paths, error) { return match.CompilePaths(texts) }

// ProtoNumbers calls [match.ProtoNumbers].
func ProtoNumbers(text string) ([]protowire.Number, error) { return match.ProtoNumbers(text) }

// HiddenBy calls [match.HiddenBy].
func HiddenBy(earlier []*Matcher, m *Matcher) int { return match.HiddenBy(earlier, m) }

// FirstHidden calls [match.FirstHidden].
func FirstHidden(matchers []*Matcher) int { return match.FirstHidden(matchers) }

// Busiest calls [passed.Busiest].
func Busiest(rows []Passed) []Passed { return passed.Busiest(rows) }
