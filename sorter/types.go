package sorter

import (
	"github.com/simdc/deviceflow/sorter/match"
	"github.com/simdc/deviceflow/sorter/passed"
	"github.com/simdc/deviceflow/sorter/relay"
)

// Match says which requests a flow takes. A request must fit all that is given.
type Match = match.Match

// A Field says where in a request a value is: in a header, in a JSON or protobuf body, or in a digest of the body.
type Field = match.Field

// Passed counts the requests of one method and path that no flow took.
type Passed = passed.Row

// Options are a sorter's fixed settings.
type Options = relay.Options
