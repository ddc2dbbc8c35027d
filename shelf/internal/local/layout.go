package local

import (
	"encoding/binary"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// These are the engine's keys under storeFormat, and their values. Numbers and times are eight big-endian
// bytes each, so that they sort.
//
//	F                           the format
//	R set 0                     the set's revision
//	R set 0 r name              a record
//	S flow 0 b origin           empty; says that an appended message has this large body
//	S flow 0 d due number       an index entry: the dispatcher's note
//	S flow 0 m number           a message in the index: arrival time, message
//	S flow 0 p end first at     a page: its messages
//	S flow 0 s                  the last commit: version, weight freed, state
//	S flow 0 t                  the tail: next number, weight appended, last arrival time
//
// Every write touches a flow's state or its tail. Those keys sort just after the newest page, so that the
// range of keys which an engine writes out at once overlaps no old pages.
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

	// numberSize is how many bytes a number or a time takes.
	numberSize = 8
)

// A prefix begins all the keys of one shelf, or of one set of records. It ends in a zero byte.
type prefix string

func newPrefix(space, name string) prefix { return prefix(space + name + "\x00") }

// end returns the first key after all the keys that have the prefix.
func (p prefix) end() []byte { return append([]byte(p[:len(p)-1]), 1) }

// key returns the prefix, followed by a tag and numbers.
func (p prefix) key(tag byte, numbers ...uint64) []byte {
	key := make([]byte, 0, len(p)+1+numberSize*len(numbers))
	key = append(key, p...)
	key = append(key, tag)
	return appendNumbers(key, numbers...)
}

// afterTag returns what follows the prefix and the tag in a key.
func (p prefix) afterTag(key []byte) []byte { return key[len(p)+1:] }

func (p prefix) pageKey(page shelf.Page) []byte {
	return p.key(pageTag, page.End, page.First, toNanos(page.At))
}

// parsePageKey is the inverse of pageKey.
func (p prefix) parsePageKey(key []byte) shelf.Page {
	numbers := p.afterTag(key)
	return shelf.Page{End: numberAt(numbers, 0), First: numberAt(numbers, 1), At: fromNanos(numberAt(numbers, 2))}
}

func (p prefix) bodyKey(o shelf.Origin) []byte { return o.Append(p.key(bodyTag)) }

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.BigEndian.AppendUint64(dst, n)
	}
	return dst
}

// numberAt returns the i'th number that appendNumbers wrote to data, counted from 0.
func numberAt(data []byte, i int) uint64 { return binary.BigEndian.Uint64(data[numberSize*i:]) }

// toNanos returns t in Unix nanoseconds. The zero time gives 0, so that it sorts first.
func toNanos(t time.Time) uint64 {
	if t.IsZero() {
		return 0
	}
	return uint64(t.UnixNano())
}

func fromNanos(nanos uint64) time.Time { return time.Unix(0, int64(nanos)) }
