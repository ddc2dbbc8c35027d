package memory_test

import (
	"testing"

	"github.com/simdc/deviceflow/shelf/memory"
	"github.com/simdc/deviceflow/shelf/shelftest"
)

func TestContract(t *testing.T) {
	shelftest.Run(t, func(*testing.T) shelftest.Place { return shelftest.Place{Open: memory.New} })
}
