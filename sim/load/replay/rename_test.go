package replay

import (
	"strings"
	"testing"
)

// mark puts each span of a text between angle brackets.
func mark(text string, spans [][2]int) string {
	var out strings.Builder
	end := 0
	for _, span := range spans {
		out.WriteString(text[end:span[0]] + "<" + text[span[0]:span[1]] + ">")
		end = span[1]
	}
	return out.String() + text[end:]
}

var unmark = strings.NewReplacer("<", "", ">", "")

func TestOnlyWholeValuesAreTakenForTheName(t *testing.T) {
	for _, c := range []struct{ name, want string }{
		{"phone-7", `{"a":"<phone-7>","b" : "<phone-7>","c":{"d":"<phone-7>"}}`},
		{"phone-7", `{"phone-7":"phone-77","a":["phone-7"],"b":"my phone-7","c":"{\"d\":\"phone-7\"}"}`},
		{"7", `{"id":<7>,"round":7,"client":"<7>","node":77,"site":7.5,"name":"7,","worker": <7> }`},
		{"7", `{"id":7`},
		{"true", `{"a":true,"b":"<true>"}`},
		{"phone 7", `a=<phone+7>&phone+7&b=phone+77&&c=<phone%207>`},
		{"7", `?id=<7>&round=7&device=<7>`},
	} {
		text, n := unmark.Replace(c.want), renamer{name: c.name}
		spans := n.inForm([]byte(text), 0)
		if text[0] == '{' {
			spans = n.inJSON([]byte(text))
		}
		if got := mark(text, spans); got != c.want {
			t.Errorf("%s was found as in %s, want %s", c.name, got, c.want)
		}
	}
}
