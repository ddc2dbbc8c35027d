package queue

import (
	"slices"
	"testing"
)

func TestAValueOfSeveralLinesKeepsThem(t *testing.T) {
	for entry, want := range map[string][]string{
		`msg=failed cause="Traceback:\n  File \"a.py\"\r\n\x1b[31mKeyError\n"`: {
			`msg=failed cause="Traceback:"`, `      File "a.py"`, "     [31mKeyError",
		},
		`msg=failed cause="C:\\new folder"`: {`msg=failed cause="C:\\new folder"`},
		`msg="a\nb" device=7`:               {`msg="a\nb" device=7`},
	} {
		if got := unfold(entry); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", entry, got, want)
		}
	}
}
