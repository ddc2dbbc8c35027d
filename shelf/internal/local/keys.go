package local

import (
	"encoding/binary"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// The keys of storeFormat. Numbers and times are eight big-endian bytes, so that they sort.
//
//	F                           the format
//	R set 0                     the set's revision
//	R set 0 r name              a record
//	S flow 0 b origin           an appended message has this large body
//	S flow 0 d due number       an index entry: the dispatcher's note
//	S flow 0 m number           a message in the index: arrival time, message
//	S flow 0 p end first at     a page: its messages
//	S flow 0 s                  the last commit: version, weight freed, state
//	S flow 0 t                  the tail: next number, weight appended, last arrival time
//
// The keys that every write touches follow the newest page, so that a flush overlaps no old pages.
const (
	storeFormat = 1

	formatKey   = "F"
	recordSpace = "R"
	shelfSpace  = "S"

	bodyTag    = 'b'
	dueTag     = 'd'
	messageTag = 'm'
	pageTag    = 'p'
	recordTag  = 'r'
	stateTag   = 's'
	tailTag    = 't'
)

// A prefix begins all keys of one shelf, or of one set of records. It ends in a zero byte.
type prefix string

func newPrefix(space, name string) prefix { return prefix(space + name + "\x00") }

// end returns the first key past all that have the prefix.
func (p prefix) end() []byte { return append([]byte(p[:len(p)-1]), 1) }

func (p prefix) key(tag byte, numbers ...uint64) []byte {
	key := make([]byte, 0, len(p)+1+8*len(numbers))
	return pack(append(append(key, p...), tag), numbers...)
}

func (p prefix) pageKey(page shelf.Page) []byte {
	return p.key(pageTag, page.End, page.First, nanos(page.At))
}

func (p prefix) page(key []byte) shelf.Page {
	key = key[len(p)+1:]
	return shelf.Page{End: field(key, 0), First: field(key, 1), At: instant(field(key, 2))}
}

func (p prefix) bodyKey(o shelf.Origin) []byte { return o.Append(p.key(bodyTag)) }

func pack(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.BigEndian.AppendUint64(dst, n)
	}
	return dst
}

// field returns the i'th number that pack wrote.
func field(packed []byte, i int) uint64 { return binary.BigEndian.Uint64(packed[8*i:]) }

func nanos(t time.Time) uint64 {
	if t.IsZero() {
		return 0
	}
	return uint64(t.UnixNano())
}

func instant(nanos uint64) time.Time { return time.Unix(0, int64(nanos)) }
