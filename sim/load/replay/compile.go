package replay

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/sim/load/scenario"
	"github.com/simdc/deviceflow/sim/load/target"
	"github.com/simdc/deviceflow/sim/load/template"
)

// maxNames bounds the steps that have figures of their own. Requests of any further kind share one.
const maxNames = 20

// maxShared bounds the texts that are remembered so that later requests can share them. Some headers never come twice.
const maxShared = 1 << 16

// Compile returns the steps of each visit, the names that the steps' labels index, and sentences on how the file was read.
func (t *Traffic) Compile(replayer *target.Replayer) (scripts [][]scenario.Step, names, notes []string) {
	places := 0
	shared := literals{}
	scripts = make([][]scenario.Step, 0, len(t.visits))
	for _, visit := range t.visits {
		script := make([]scenario.Step, len(visit))
		for i := range visit {
			r := &visit[i]
			renamer := renamer{literals: shared}
			if t.grouped {
				renamer.name = r.Device
			}
			compiled := replayer.Target(r.compile(replayer, &renamer))
			script[i] = scenario.Step{Target: compiled, At: r.at - visit[0].at, RecordedStatus: r.expected()}
			script[i].Label, names = label(names, r)
			places += renamer.places
		}
		scripts = append(scripts, script)
	}

	notes = t.describe()
	switch {
	case !t.grouped:
	case places > 0:
		notes = append(notes, fmt.Sprintf("Each device puts its own name in %s.", count(places, "place")))
	case !replayer.Varies():
		notes = append(notes, `The requests name no device, so all will send the same. Tell them apart with -H "X-Device-Id: {{.Device}}".`)
	}
	return scripts, names, notes
}

// expected returns the recorded status, or zero if that shows a service in trouble. An overloaded one would pass by giving it again.
func (r *request) expected() int {
	if r.status >= http.StatusInternalServerError || r.status == http.StatusTooManyRequests || r.status == http.StatusRequestTimeout {
		return 0
	}
	return r.status
}

func (r *request) compile(replayer *target.Replayer, n *renamer) target.Recorded {
	out := target.Recorded{Call: r.Call, Method: r.Method, Target: n.target(r.Target), Size: int64(len(r.Body))}
	out.Headers = make([]target.Header, 0, len(r.Headers))
	for _, header := range r.Headers {
		if name, value, _ := strings.Cut(header, ":"); !replayer.Replaces(name) {
			out.Headers = append(out.Headers, target.Header{Name: name, Value: n.header(name, strings.TrimSpace(value))})
		}
	}
	if r.Call {
		out.Body, out.Rewrite = template.Literal(r.Body), n.frames(r.Body)
	} else {
		out.Body = n.body(r.Body)
	}
	return out
}

// longIdentifier fits a long word with digits.
var longIdentifier = regexp.MustCompile(`^[\w-]{8,}\d[\w-]*$|^[\w-]*\d[\w-]{8,}$`)

// isIdentifier reports whether a part of a path probably differs from one request to the next.
func isIdentifier(part string) bool {
	return isNumber(part) || len(part) > 8 && strings.ContainsAny(part, digits) && longIdentifier.MatchString(part)
}

// longestWord is the most bytes of a part of a path that a name shows. Names go into results, and a longer part may be a token.
const longestWord = 24

// label returns the index of a request's name, such as "GET /v1/models/*". It adds the name if that is new.
func label(names []string, r *request) (int, []string) {
	path, _, _ := strings.Cut(r.Target, "?")
	parts := strings.Split(path, "/")
	for i, part := range parts {
		part, _, _ = strings.Cut(part, ";") // A session's id may follow.
		if parts[i] = part; part != "" && part == r.Device || !r.Call && (isIdentifier(part) || len(part) > longestWord) {
			parts[i] = "*"
		}
	}
	name := fmt.Sprintf("%s %.80s", r.Method, strings.Join(parts, "/"))
	if len(names) >= maxNames && !slices.Contains(names, name) {
		name = "other"
	}
	if i := slices.Index(names, name); i >= 0 {
		return i, names
	}
	return len(names), append(names, name)
}
