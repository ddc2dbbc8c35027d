package operator

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// decoding has the rules of encoding/json, but for its errors, which cost a second pass over the text.
var decoding = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))

// DecodeJSON reads a line or a message. It refuses unknown keys, since an update under a wrong key would pass for no change.
// On lists of numbers it is about three times as fast as encoding/json.
func DecodeJSON(text []byte, into any) error {
	return json.Unmarshal(text, into, decoding, json.RejectUnknownMembers(true))
}

// Floats are a JSON list that may not hold null. That is how JavaScript and others write NaN and
// infinity, and it would be read as zero.
type Floats []float32

// UnmarshalJSON takes well-formed JSON, as decoders give it.
func (f *Floats) UnmarshalJSON(list []byte) error {
	*f = nil
	if string(list) == "null" {
		return nil
	}
	items, isList := bytes.CutPrefix(list, []byte("["))
	if !isList {
		return fmt.Errorf("expected a list of numbers, not %.40q", list)
	}
	*f = make(Floats, 0, bytes.Count(items, []byte(","))+1)
	for item := range bytes.SplitSeq(bytes.TrimSuffix(items, []byte("]")), []byte(",")) {
		item = bytes.TrimSpace(item)
		number, err := strconv.ParseFloat(string(item), 32)
		switch {
		case err == nil:
			*f = append(*f, float32(number))
		case string(item) == "null":
			return errors.New("a list of numbers holds null, which may stand for NaN or infinity")
		case len(item) > 0:
			return fmt.Errorf("a list of numbers holds %.40q, which is no 32-bit number", item)
		}
	}
	return nil
}
