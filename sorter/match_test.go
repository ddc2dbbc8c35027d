package sorter

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// The sorter's behaviour on real sockets is tested through package flow.

type fakeRequest struct{ verb, target, group, task string }

func (r fakeRequest) method() []byte { return []byte(r.verb) }
func (r fakeRequest) path() []byte   { return []byte(r.target) }
func (r fakeRequest) taskID() string { return r.task }

func (fakeRequest) grpc() bool { return false }

func (r fakeRequest) value(l *Locator) []byte {
	if l.header != "X-Group" || r.group == "" {
		return nil
	}
	return []byte(r.group)
}

// allRequests has a request on each side of every line that anyMatcher can draw.
func allRequests() (all []fakeRequest) {
	for _, verb := range []string{"GET", "POST", "PUT", "PATCH"} {
		for _, target := range []string{"/", "/a", "/a/", "/a/b", "/ab", "/b"} {
			for _, group := range []string{"", "x", "xy", "z"} {
				for _, task := range []string{"", "1", "2"} {
					all = append(all, fakeRequest{verb, target, group, task})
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

func TestHidesMeansThatNoRequestIsLeft(t *testing.T) {
	t.Parallel()
	requests := allRequests()
	rapid.Check(t, func(t *rapid.T) {
		first, second := anyMatcher().Draw(t, "first"), anyMatcher().Draw(t, "second")
		left := 0
		for _, r := range requests {
			if second.fits(r) && !first.fits(r) {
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
			if i := slices.IndexFunc(matchers, func(m *Matcher) bool { return m.fits(r) }); i >= 0 {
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
		var routes []*Route
		for i, m := range rapid.SliceOfN(anyMatcher(), 0, 8).Draw(t, "matchers") {
			routes = append(routes, &Route{Flow: fmt.Sprint(i), Matcher: m})
		}
		table := newTable(routes)
		for _, r := range requests {
			var want *Route
			for _, route := range routes {
				if want == nil && route.Matcher.fits(r) {
					want = route
				}
			}
			if got := table.find(r); got != want {
				t.Fatalf("%+v went to %+v, want %+v", r, got, want)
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
		{Match{Methods: []string{"get"}, Path: "/a%20b*", Headers: map[string]string{"x-os": "ios"}, TaskID: "7"}, "GET /a b* with X-Os: ios of task 7"},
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
