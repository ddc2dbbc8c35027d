package local

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// These are the engine's keys, their values and, after the semicolon, their parts. Numbers and times are eight
// big-endian bytes each, so that they sort.
//
//	R set 0                       the set's revision
//	R set 0 r name                a record
//	S flow 0 b origin 0           the size of a large body
//	S flow 0 b origin 0 c offset  empty; a chunk of that body
//	S flow 0 d due number         an index entry: the dispatcher's note
//	S flow 0 m number             a message in the index: arrival time, summary; the message
//	S flow 0 p end first at       a page: weight appended so far, summaries; the messages
//	S flow 0 s                    the last commit: version, weight freed, the tail then, state
//	U key                         empty: the body or blob under this key is being uploaded
//	V name 0                      the size of a blob
//	V name 0 c offset             empty; a chunk of that blob
//
// The log's tail is in its last page or, once that has been freed, in the last commit. So an append writes only its pages.
const (
	recordSpace = "R"
	shelfSpace  = "S"
	uploadSpace = "U"
	blobSpace   = "V"

	bodyTag    = 'b'
	chunkTag   = 'c'
	dueTag     = 'd'
	messageTag = 'm'
	pageTag    = 'p'
	recordTag  = 'r'
	stateTag   = 's'

	// numberSize is how many bytes a number or a time takes.
	numberSize = 8
)

// AllKeys returns a range that has all the keys of a store. An engine may keep keys of its own outside it.
func AllKeys() Range { return Range{From: []byte(recordSpace), To: spaceEnd(blobSpace)} }

// IsPageKey reports whether a key is that of a page of some shelf's log.
func IsPageKey(key []byte) bool {
	name, rest, _ := bytes.Cut(key, []byte{0})
	return bytes.HasPrefix(name, []byte(shelfSpace)) && bytes.HasPrefix(rest, []byte{pageTag})
}

// spaceEnd returns the first key after all those that begin with space, which ends in a letter.
func spaceEnd(space string) []byte {
	end := []byte(space)
	end[len(end)-1]++
	return end
}

// A prefix begins all the keys of one shelf, set of records, body or blob. It ends in a zero byte.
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

// keys returns the range of all the keys that have the prefix.
func (p prefix) keys() Range { return Range{From: []byte(p), To: p.end()} }

// tagged returns the range of the keys that have a tag.
func (p prefix) tagged(tag byte) Range { return Range{From: p.key(tag), To: p.key(tag + 1)} }

// bodySpace begins the keys of all the large bodies of a shelf.
func (p prefix) bodySpace() string { return string(p.key(bodyTag)) }

func (p prefix) body(o shelf.Origin) prefix { return newPrefix(p.bodySpace(), o.String()) }

func (p prefix) uploadKey() []byte { return []byte(uploadSpace + p) }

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
