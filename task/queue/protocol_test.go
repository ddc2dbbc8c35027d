package queue_test

import (
	"bytes"
	"encoding/gob"
	"reflect"
	"testing"

	"github.com/simdc/deviceflow/task/queue"
	"github.com/simdc/deviceflow/task/runner"
)

func TestAResultKeepsItsZerosBetweenProcesses(t *testing.T) {
	var sent, received queue.Completion
	sent.Result.Value = &runner.Result{Baseline: new(0.0), Rounds: []runner.Round{}}
	var pipe bytes.Buffer
	if err := gob.NewEncoder(&pipe).Encode(sent); err != nil {
		t.Fatal(err)
	}
	if err := gob.NewDecoder(&pipe).Decode(&received); err != nil || !reflect.DeepEqual(received, sent) {
		t.Errorf("got %+v (error: %v), want %+v", received.Result.Value, err, sent.Result.Value)
	}
}
