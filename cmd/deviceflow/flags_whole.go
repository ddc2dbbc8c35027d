package main

import (
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// pointZero matches the end of a number such as 5000.0. It takes one zero only, since 5.000 may mean five thousand.
var pointZero = regexp.MustCompile(`(\d)\.0(,|$)`)

// A wholeValue is a flag of whole numbers that also takes them as scripts and spreadsheets print them.
type wholeValue struct{ pflag.Value }

func (v wholeValue) Set(text string) error {
	return v.Value.Set(pointZero.ReplaceAllString(text, "$1$2"))
}

// acceptPointZero makes a wholeValue of every flag of whole numbers, in cmd and the commands below it.
func acceptPointZero(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		kind := flag.Value.Type()
		if strings.HasPrefix(kind, "int") || strings.HasPrefix(kind, "uint") || kind == "stringToInt" {
			flag.Value = wholeValue{flag.Value}
			flag.DefValue = strings.TrimSuffix(flag.DefValue, "[]") // Otherwise the help shows an empty list as a default.
		}
	})
	for _, below := range cmd.Commands() {
		acceptPointZero(below)
	}
}
