package redis

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// This file has the text forms in which values go to Redis and come back. The parsers read only what
// this package and its scripts have written, so they expect no errors.

const (
	// hexDigits is the length of what hex64 returns.
	hexDigits = 16
	// originDigits is the length of what [shelf.Origin.String] returns.
	originDigits = 2 * hexDigits
)

// hex64 writes a number so that the order of texts is the order of numbers. Lua's own numbers have only 53 bits.
func hex64[T ~uint64 | ~int64](n T) string {
	var number [8]byte
	binary.BigEndian.PutUint64(number[:], uint64(n))
	return hex.EncodeToString(number[:])
}

func parseHex64(text string) uint64 {
	n, _ := strconv.ParseUint(text, 16, 64)
	return n
}

func parseOrigin(text string) shelf.Origin {
	return shelf.Origin{Replica: shelf.ReplicaID(parseHex64(text[:hexDigits])), Serial: parseHex64(text[hexDigits:])}
}

// pageID returns the id of a page in a shelf's streams, which is END-COUNT.
func pageID(p shelf.Page) string {
	return strconv.FormatUint(p.End, 10) + "-" + strconv.FormatUint(p.End-p.First, 10)
}

// parsePage reads a page's id, and its time in Unix microseconds.
func parsePage(id, micros string) shelf.Page {
	endText, countText, _ := strings.Cut(id, "-")
	end, _ := strconv.ParseUint(endText, 10, 64)
	count, _ := strconv.ParseUint(countText, 10, 64)
	at, _ := strconv.ParseInt(micros, 10, 64)
	return shelf.Page{First: end - count, End: end, At: time.UnixMicro(at)}
}

// dueText returns a due time as it begins a slot of the index. It is empty for the zero time.
func dueText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return hex64(t.UnixNano())
}

// parseSlot reads a slot of the index, which is a due time and then a message's number.
func parseSlot(text string) shelf.Slot {
	return shelf.Slot{Due: time.Unix(0, int64(parseHex64(text[:hexDigits]))), Number: parseHex64(text[hexDigits:])}
}
