package visit

import (
	"bytes"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
)

func TestDirectCallsWriteWhatTheTemplateWould(t *testing.T) {
	m := &requestTemplate{seed: 7, generator: &generator{devices: 3, test: new(Plan)}}
	for source, isDirect := range map[string]bool{
		`{{.Seq}} {{ .Round }} {{- .Device}} {{.Float}} {{.UUID}} {{"x"}}`:       true,
		`{{.Int -5 1e3}} {{.Hex 0x10}} {{.Normal 1 0.5}} {{.Pick "a" .Float}}`:   true,
		`{{printf "%.3f %05d %s %d" .Float (.Int 1 6) (.Pick "a" "b") .Device}}`: true,
		`{{.Seq}} {{.Pick 1 2.0}}`:          false,
		`{{.Int 1 (.Int 2 9)}}`:             false,
		`{{.Float | printf "%.2f"}}`:        false,
		`{{$x := .Seq}}{{$x}}`:              false,
		`{{if .Seq}}{{.UUID}}{{end}}`:       false,
		`{{printf (.Pick "%d" "%x") .Seq}}`: false,
	} {
		text := expect.Must(parseText("body", source))
		if (text.parts != nil) != isDirect {
			t.Errorf("%s: direct should be %v", source, isDirect)
		}
		for number := range uint64(20) {
			var v Values
			var scratch, want bytes.Buffer
			v.reset(m, number, 1)
			err := text.template.Execute(&want, &v)
			v.reset(m, number, 1)
			if got := expect.Must(text.render(&scratch, &v)); err != nil || !bytes.Equal(got, want.Bytes()) {
				t.Fatalf("%s gives %q, want %q (%v)", source, got, &want, err)
			}
		}
	}
	if expect.Must(parseText("body", "{{.Int 6 1}}")).parts != nil {
		t.Error("a wrong call is made directly, which would hide its error")
	}
}
