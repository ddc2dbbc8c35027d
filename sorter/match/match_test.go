package match

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

type fakeRequest struct{ method, path, group, task string }

func (r fakeRequest) candidate() *Candidate {
	source := &fakeSource{headers: map[string]string{"X-Group": r.group, "X-Task-Id": r.task}}
	return &Candidate{Source: source, Method: []byte(r.method), Path: []byte(r.path)}
}

// allRequests has a request on each side of every line that anyMatcher can draw.
func allRequests() (all []fakeRequest) {
	for _, method := range []string{"GET", "POST", "PUT", "PATCH"} {
		for _, path := range []string{"/", "/a", "/a/", "/a/b", "/ab", "/b"} {
			for _, group := range []string{"", "x", "xy", "z"} {
				for _, task := range []string{"", "1", "2"} {
					all = append(all, fakeRequest{method, path, group, task})
				}
			}
		}
	}
	return all
}

// anyMatcher makes a generator for each use, since parallel tests would race on the name that rapid keeps in one.
func anyMatcher() *rapid.Generator[*Matcher] { return rapid.Custom(drawMatcher) }

func drawMatcher(t *rapid.T) *Matcher {
	match := Match{
		Methods: rapid.SampledFrom([][]string{nil, {"post"}, {"GET", "POST"}}).Draw(t, "methods"),
		Path:    rapid.SampledFrom([]string{"", "/*", "/a", "/a*", "/a/*", "/a/b", "/b"}).Draw(t, "path"),
		Headers: rapid.SampledFrom([]map[string]string{nil, {"x-group": "*"}, {"X-Group": "x"}, {"X-GROUP": "x*"}}).Draw(t, "headers"),
		TaskID:  rapid.SampledFrom([]string{"", "1", "2"}).Draw(t, "task"),
	}
	if other := rapid.SampledFrom([]string{"", "", "/b", "/a/*"}).Draw(t, "other path"); match.Path != "" && other != "" {
		match.Path, match.Paths = "", []string{match.Path, other}
	}
	m, err := match.Compile()
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// fits is the plain meaning of a matcher for requests, against which the index and the search for hidden matchers are tested.
func (m *Matcher) fits(c *Candidate) bool { return m.fitsHead(c) && m.fitsValues(c) }

func (m *Matcher) fitsValues(c *Candidate) bool {
	for _, required := range m.conditions {
		if !required.holds(c) {
			return false
		}
	}
	return m.taskID == "" || m.taskID == c.taskID()
}

func TestHidesMeansThatNoRequestIsLeft(t *testing.T) {
	t.Parallel()
	requests := allRequests()
	rapid.Check(t, func(t *rapid.T) {
		first, second := anyMatcher().Draw(t, "first"), anyMatcher().Draw(t, "second")
		left := 0
		for _, r := range requests {
			if second.fits(r.candidate()) && !first.fits(r.candidate()) {
				left++
			}
		}
		if hides := first.Hides(second); hides != (left == 0) {
			t.Fatalf("(%v).Hides(%v) = %v, and %d requests are left to the second", first, second, hides, left)
		}
	})
}

func TestSeveralMatchersCanHideAnotherBetweenThem(t *testing.T) {
	t.Parallel()
	requests := allRequests()
	rapid.Check(t, func(t *rapid.T) {
		matchers := rapid.SliceOfN(anyMatcher(), 1, 8).Draw(t, "matchers")
		takes := make([]bool, len(matchers))
		for _, r := range requests {
			if i := slices.IndexFunc(matchers, func(m *Matcher) bool { return m.fits(r.candidate()) }); i >= 0 {
				takes[i] = true
			}
		}
		if got, want := FirstHidden(matchers), slices.Index(takes, false); got != want {
			t.Fatalf("the first hidden of %v is %d, want %d", matchers, got, want)
		}
	})
}

func TestTableFindsWhatASearchInOrderWould(t *testing.T) {
	t.Parallel()
	requests := allRequests()
	rapid.Check(t, func(t *rapid.T) {
		var rules []Rule
		for _, m := range rapid.SliceOfN(anyMatcher(), 0, 8).Draw(t, "matchers") {
			rules = append(rules, Rule{Matcher: m})
		}
		table := NewTable(rules)
		for _, r := range requests {
			want := slices.IndexFunc(rules, func(rule Rule) bool { return rule.Matcher.fits(r.candidate()) })
			if got := table.Find(r.candidate()); got != want {
				t.Fatalf("%+v went to rule %d, want %d", r, got, want)
			}
		}
	})
}

func TestCompileDescribesOrRefuses(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		match Match
		want  string
	}{
		{Match{}, "every POST, PUT, PATCH"},
		{
			Match{Methods: []string{"get"}, Path: "/a%20b*", Headers: map[string]string{"x-os": "ios"}, TaskID: "7"},
			"GET /a b* with X-Os: ios of task 7",
		},
		{Match{Methods: []string{"POST", "PUT PATCH"}}, `methods[1]: "PUT PATCH" is not a method`},
		{Match{Methods: []string{"*"}}, `methods[0]: "*" is not a method`},
		{Match{Path: "v1"}, "path: must begin with /"},
		{Match{Path: "/*/update"}, "path: can have * only at its end"},
		{Match{Path: "/a?b=c"}, "path: is compared without the query"},
		{Match{Headers: map[string]string{"X-Os:": "ios"}}, `headers: "X-Os:" is not a header's name`},
	} {
		m, err := test.match.Compile()
		got := fmt.Sprint(err)
		if err == nil {
			got = m.String()
		}
		if !strings.HasPrefix(got, test.want) {
			t.Errorf("%+v: got %q, want %q", test.match, got, test.want)
		}
	}
}
