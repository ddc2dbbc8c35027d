package http2

import (
	"reflect"
	"testing"
)

// Each call is one allocation. Go's next size class has 1,792 bytes, all of which would be cleared and collected for each call.
func TestACallFitsItsSizeClass(t *testing.T) {
	const sizeClass, header = 1536, 8
	if size := reflect.TypeFor[call]().Size(); size+header > sizeClass {
		t.Errorf("a call takes %d bytes, and only %d fit; put its small fields side by side", size, sizeClass-header)
	}
}
