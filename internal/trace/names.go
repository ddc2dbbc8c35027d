package trace

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/units"
)

// The functions here say what a column's name tells of its contents.

var (
	wordBreak = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
	word      = regexp.MustCompile(`\pL+`)
)

// wordsOf splits a name such as RequestCount or time_(ms) into words in lower case.
func wordsOf(title string) []string {
	return word.FindAllString(strings.ToLower(wordBreak.ReplaceAllString(title, "$1 $2")), -1)
}

// A vocabulary is a set of words.
type vocabulary []string

// in reports whether a name has any of the words.
func (v vocabulary) in(title string) bool {
	return slices.ContainsFunc(wordsOf(title), func(w string) bool { return slices.Contains(v, w) })
}

// ends reports whether a name ends in one of the words, and is not that of a series such as node-1 or hits_by_status.
func (v vocabulary) ends(title string) bool {
	words := wordsOf(title)
	isSeries := strings.ContainsAny(title, "0123456789{(") || slices.Contains(words, "per") || slices.Contains(words, "by")
	return len(words) > 0 && slices.Contains(v, words[len(words)-1]) && !isSeries
}

var (
	timeWords = vocabulary(strings.Fields("time timestamp datetime timebucket stamp ts t at epoch unix unixtime"))
	// identifierWords and labelWords name numbers that are no amounts. A dashboard may name a series by one of the latter.
	identifierWords = vocabulary(strings.Fields("id uid pid tid lineid index seq device status code port"))
	labelWords      = vocabulary(strings.Fields("line row client user phone node host version round thread"))
	// measureWords name amounts other than traffic. They belong to an event, unless the rows are a regular series.
	measureWords = vocabulary(strings.Fields("time latency duration elapsed delay rtt ms millis seconds bytes size length tokens"))
	// trafficWords name what is counted, and otherWords turn that into something else, as in "failed requests".
	trafficWords = vocabulary(strings.Fields("request requests req reqs hits messages msgs invocations calls events arrivals queries"))
	otherWords   = vocabulary(strings.Fields("error errors failed failure failures dropped rejected throttled active concurrent flight " +
		"pending queue visible total cumulative avg average mean max maximum min minimum percent ratio per xx"))
	// seriesNames are the columns that say which series a row belongs to, where a file has a row for each series and time.
	seriesNames = vocabulary(strings.Fields("series metric metric_name metricname __name__ _field measurement variable name"))
)

// isTimeName reports whether a name says that its column is the time, as do timestamp, time_(ms) and seconds.
func isTimeName(title string) bool {
	words := slices.DeleteFunc(wordsOf(title), func(w string) bool { return w == "utc" || w == "in" })
	if len(words) == 1 && slices.Contains([]string{"second", "seconds", "minute", "minutes", "hour", "hours"}, words[0]) {
		return true
	}
	if len(words) > 1 && units.TimeUnit(words[len(words)-1]) != 0 {
		words = words[:len(words)-1]
	}
	if len(words) == 2 && words[0] == "date" {
		words = words[1:]
	}
	return len(words) > 0 && !slices.ContainsFunc(words, func(w string) bool { return !slices.Contains(timeWords, w) })
}

func isDateName(title string) bool {
	words := wordsOf(title)
	return len(words) == 1 && (words[0] == "date" || words[0] == "day")
}

// isHourName reports whether a name is that of the hour of the day.
func isHourName(title string) bool { return slices.Equal(wordsOf(title), []string{"hour"}) }

// unitInName returns the unit of time that a name ends in, or zero.
func unitInName(title string) time.Duration {
	words := wordsOf(title)
	if len(words) == 0 {
		return 0
	}
	return units.TimeUnit(words[len(words)-1])
}

// A meaning is what a column's name or unit says of its numbers.
type meaning struct {
	kind kind
	// per is the length of time that a rate refers to.
	per time.Duration
	// exact is set for the names that mean nothing else, which outrank those that only hint.
	exact bool
}

var exactNames = map[string]kind{
	"rate": rates, "rps": rates, "qps": rates, "per second": rates,
	"count": counts, "messages": counts, "requests": counts, "request count": counts, "requestcount": counts,
}

var (
	// ratePhrase finds the unit in names such as "Requests/s", "api (req/min)", "requests_per_second" and "GET rps".
	ratePhrase = regexp.MustCompile(`(?i)(?:\pL+ ?/ ?\d* ?\pL+|(?:\pL+ )?per \d* ?\pL+|\b(?:r|q|t|req)p[sm])\b`)
	// scalePhrase finds a factor in names such as "rps (k)" and "requests x1000".
	scalePhrase = regexp.MustCompile(`(?i)[(\[] *[km] *[)\]]|[x×*] ?10+|thousand|million`)
	// promRate fits a Prometheus query for a rate that is not scaled, which Grafana gives as the name of a series.
	promRate = regexp.MustCompile(`(?i)^[^*/]*\bi?rate\( *(\w+)[^)]*\)[^*/]*$`)
)

// meaningOf returns what a name says. Its kind is empty if that is too little.
func meaningOf(title string) meaning {
	if scalePhrase.MatchString(title) {
		return meaning{}
	}
	if k := exactNames[strings.Join(wordsOf(title), " ")]; k != "" && !strings.ContainsAny(title, "0123456789%") {
		return meaning{kind: k, per: time.Second, exact: true}
	}
	if m := promRate.FindStringSubmatch(title); m != nil {
		if metric := strings.TrimSuffix(m[1], "_total"); trafficWords.in(metric) && !otherWords.in(metric) && !measureWords.in(metric) {
			return meaning{kind: rates, per: time.Second}
		}
	}
	spaced := strings.ReplaceAll(wordBreak.ReplaceAllString(title, "$1 $2"), "_", " ")
	phrase := ratePhrase.FindString(spaced)
	rest := strings.Replace(spaced, phrase, "", 1)
	if otherWords.in(rest) || measureWords.in(rest) {
		return meaning{}
	}
	unit, isTraffic := units.ParseTraffic(phrase)
	switch words := wordsOf(rest); {
	case isTraffic && unit.Per > 0 && unit.Factor == 1:
		return meaning{kind: rates, per: unit.Per}
	case phrase != "" || !trafficWords.in(rest) || identifierWords.in(rest) || strings.Contains(title, "("):
		return meaning{}
	case slices.Contains(words, "rate"):
		return meaning{kind: rates, per: time.Second}
	case len(words) == 1 && words[0] != "request" && words[0] != "req", slices.ContainsFunc(words, isCountWord):
		return meaning{kind: counts}
	}
	return meaning{}
}

func isCountWord(w string) bool { return w == "count" || w == "sum" || w == "num" || w == "n" }

// isLabelName reports whether a name is that of numbers which are no amounts.
func isLabelName(title string) bool { return isIdentifierName(title) || labelWords.ends(title) }

// isIdentifierName is isLabelName for the names that no series would have either.
func isIdentifierName(title string) bool {
	return identifierWords.ends(title) || strings.HasPrefix(title, "Unnamed: ") // as pandas names its index
}
