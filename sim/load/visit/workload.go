package visit

// A Workload says what each visit sends. It is plain data, which encoding/json carries whole.
type Workload struct {
	Request Request
}
