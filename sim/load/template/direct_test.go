package template

import (
	"bytes"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
)

func TestDirectCallsWriteWhatTheTemplateWould(t *testing.T) {
	scope := Scope{Columns: []string{"token", "key"}, Kept: []string{"key"}}
	for source, isDirect := range map[string]bool{
		`{{.Seq}} {{ .Round }} {{- .Device}} {{.Float}} {{.UUID}} {{"x"}}`:                      true,
		`{{.Int -5 1e3}} {{.Hex 0x10}} {{.Normal 1 0.5}} {{.Pick "a" .Float}}`:                  true,
		`{{printf "%.3f %05d %s %d" .Float (.Int 1 6) (.Pick "a" "b") .Device}}`:                true,
		`"{{.Data.key}}" {{.Kept.key}} {{json .Device}} {{printf "k/%s" .Data.token | base64}}`: true,

		`{{.Seq}} {{.Pick 1 2.0}}`:          false,
		`{{.Int 1 (.Int 2 9)}}`:             false,
		`{{.Float | printf "%.2f"}}`:        false,
		`{{$x := .Seq}}{{$x}}`:              false,
		`{{if .Seq}}{{.UUID}}{{end}}`:       false,
		`{{printf (.Pick "%d" "%x") .Seq}}`: false,
	} {
		text := expect.Must(Parse("body", source, scope, JSON))
		if (text.parts != nil) != isDirect {
			t.Errorf("%s: direct should be %v", source, isDirect)
		}
		for number := range uint64(20) {
			var v Values
			var want bytes.Buffer
			visit := &Visit{Seed: 7, Seq: number, Round: 2, Device: `a"b`, Row: []string{"t", "k\n"}, Kept: []string{"5"}}
			v.Reset(visit, 1)
			v.dot.scope = scope
			err := text.template.Execute(&want, &v.dot)
			v.Reset(visit, 1)
			if got := expect.Must(text.Append(nil, &v)); err != nil || !bytes.Equal(got, want.Bytes()) {
				t.Fatalf("%s gives %q, want %q (%v)", source, got, &want, err)
			}
		}
	}
	if expect.Must(Parse("body", "{{.Int 6 1}}", scope, Plain)).parts != nil {
		t.Error("a wrong call is made directly, which would hide its error")
	}
}
