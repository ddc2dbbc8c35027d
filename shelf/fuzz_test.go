package shelf_test

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/simdc/deviceflow/shelf"
)

// Bytes are either refused, or begin with a message that can be stored and read again, and that no
// shorter part of them would have given.
func FuzzMessage(f *testing.F) {
	f.Add([]byte(stored + stored))
	f.Add((&shelf.Message{Kind: shelf.Large, Protocol: shelf.GRPC, Head: []byte("POST /a/b HTTP/1.1\r\n"), Size: 1 << 30}).Encode(nil))
	f.Add((&shelf.Message{Kind: shelf.Ticket, Key: []byte("k"), Origin: shelf.Origin{Replica: 1 << 60, Serial: 1 << 63}}).Encode(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		var m, again shelf.Message
		rest, err := m.Decode(data)
		if err != nil {
			return
		}
		if !bytes.HasSuffix(data, rest) {
			t.Fatalf("%q leaves %q", data, rest)
		}
		if _, err := again.Decode(data[:len(data)-len(rest)-1]); err == nil {
			t.Fatalf("%q is read without its last byte", data)
		}
		if rest, err := again.Decode(m.Encode(nil)); err != nil || len(rest) > 0 || !reflect.DeepEqual(m, again) {
			t.Fatalf("%+v reads back as %+v, leaving %q (error: %v)", m, again, rest, err)
		}

		before := bytes.Clone(data)
		for _, field := range [][]byte{m.Key, m.Device, m.Head, m.Body} {
			_ = append(field, "as a sender adds a header"...)
		}
		if !bytes.Equal(data, before) {
			t.Fatalf("appending to a field of %q overwrote its neighbour", before)
		}
	})
}
