// Command deviceflow-phone runs one built-in operator on a phone, where DeviceFlow pushes and starts it.
// Its argument is the operator as JSON, and it speaks the line protocol of all operators.
//
//	GOOS=android GOARCH=arm64 CGO_ENABLED=0 go build -o deviceflow-phone-arm64 ./cmd/deviceflow-phone
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/simdc/deviceflow/sim/operator"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "deviceflow-phone:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 1 {
		return errors.New(`give one operator, such as '{"use": "logistic-regression"}'`)
	}
	var spec operator.Spec
	// Unknown keys are refused, since this program may be older than the deviceflow that starts it.
	if err := operator.DecodeJSON([]byte(args[0]), &spec); err != nil {
		return fmt.Errorf("%w; build this program again, from the same source as deviceflow", err)
	}
	op, err := spec.New(operator.Env{})
	if err != nil {
		return err
	}
	defer op.Close()
	return operator.Serve(context.Background(), op, os.Stdin, os.Stdout)
}
