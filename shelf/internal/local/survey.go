package local

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
)

// A Survey says what a store holds, and which of that cannot be read.
type Survey struct {
	Shelves []ShelfSurvey
	// Records counts the records, which are flows, tasks and the like. Blobs counts the files and models of tasks.
	Records, Blobs int
	// RecordsInDoubt says that records may have been lost.
	RecordsInDoubt bool
	// DamagedBlobs has an error for each blob that cannot be read.
	DamagedBlobs []error
}

// A ShelfSurvey is the part of a Survey that is about one flow.
type ShelfSurvey struct {
	Flow string
	// Messages counts all stored messages but tickets, and Bytes is their weight. A message that has been delivered
	// is stored until the rest of its page has left too.
	Messages, Bytes int64
	// Failed counts the messages that wait for an operator.
	Failed int64
	// Damaged has an error for each message that cannot be read, or whose body cannot.
	Damaged []error
	// InDoubt says that the flow's progress cannot be trusted, so that [Copy] starts its shelf again.
	InDoubt bool
}

// TakeSurvey reads and verifies all that a store holds. The function inDoubt is as for [Copy].
func TakeSurvey(r Reader, inDoubt func(Range) bool) (survey Survey, err error) {
	flows, err := namesIn(r, shelfSpace)
	if err != nil {
		return survey, err
	}
	for _, flow := range flows {
		s, err := surveyShelf(r, flow, inDoubt(newPrefix(shelfSpace, flow).keys()))
		if err != nil {
			return survey, err
		}
		survey.Shelves = append(survey.Shelves, s)
	}

	survey.RecordsInDoubt = inDoubt(Range{From: []byte(recordSpace), To: spaceEnd(recordSpace)})
	err = r.Scan([]byte(recordSpace), spaceEnd(recordSpace), func(key, _ []byte) bool {
		if isRevision := bytes.IndexByte(key, 0) == len(key)-1; !isRevision {
			survey.Records++
		}
		return true
	})
	if err != nil {
		return survey, err
	}

	blobs, err := namesIn(r, blobSpace)
	if err != nil {
		return survey, err
	}
	for _, name := range blobs {
		object := newPrefix(blobSpace, name)
		if upload, err := get(r, object.uploadKey()); err != nil {
			return survey, err
		} else if upload != nil && !inDoubt(only(object.uploadKey())) {
			continue // The next start deletes it.
		}
		survey.Blobs++
		if err := verifyObject(r, object, blob.UnknownSize); errors.Is(err, blob.ErrNoObject) {
			survey.DamagedBlobs = append(survey.DamagedBlobs, fmt.Errorf("%s: %w", name, err))
		} else if err != nil {
			return survey, err
		}
	}
	return survey, nil
}

func surveyShelf(r Reader, flow string, inDoubt bool) (ShelfSurvey, error) {
	s := ShelfSurvey{Flow: flow, InDoubt: inDoubt}
	p := newPrefix(shelfSpace, flow)
	err := forEachMessage(r, p, func(m *shelf.Message) error {
		if m.Kind == shelf.Ticket {
			return nil
		}
		s.Messages++
		s.Bytes += m.Weight()
		damage := m.Damage
		if damage == nil && m.Kind == shelf.Large {
			damage = verifyObject(r, p.body(m.Origin), m.Size)
			if errors.Is(damage, errAbsent) && inDoubt { // A repair takes the size from the message.
				damage = readToEnd(&objectReader{reader: r, object: p.body(m.Origin), size: m.Size})
			}
			if damage != nil && !errors.Is(damage, blob.ErrNoObject) {
				return damage
			}
			if errors.Is(damage, errAbsent) && m.Page.End > m.Page.First+1 {
				return nil // The message has been delivered, and its page waits for the others.
			}
		}
		if damage != nil {
			s.Damaged = append(s.Damaged, fmt.Errorf("message %d: %w", m.Number, damage))
		}
		return nil
	})
	if err != nil {
		return s, err
	}
	err = r.Scan(p.key(dueTag, toNanos(shelf.Never)), p.key(dueTag+1), func(_, _ []byte) bool {
		s.Failed++
		return true
	})
	return s, err
}

var errAbsent = fmt.Errorf("%w: the shelf does not have it", blob.ErrNoObject)

// verifyObject reads an object to its end. Its error wraps [blob.ErrNoObject] if the object is damaged.
func verifyObject(r Reader, p prefix, wantSize int64) error {
	object, err := openObject(r, p)
	if err != nil {
		return err
	}
	if object == nil {
		return errAbsent
	}
	if wantSize != blob.UnknownSize && object.size != wantSize {
		return fmt.Errorf("%w: it has %d bytes of %d", blob.ErrNoObject, object.size, wantSize)
	}
	return readToEnd(object)
}

func readToEnd(object *objectReader) error {
	defer object.Close()
	_, err := io.Copy(io.Discard, object)
	return err
}

// namesIn returns the names of the shelves, the sets or the blobs in a space of keys.
func namesIn(r Reader, space string) (names []string, err error) {
	for from := []byte(space); from != nil && err == nil; {
		start := from
		from = nil
		err = r.Scan(start, spaceEnd(space), func(key, _ []byte) bool {
			name, _, _ := bytes.Cut(key[len(space):], []byte{0})
			names = append(names, string(name))
			from = newPrefix(space, string(name)).end()
			return false
		})
	}
	return names, err
}

// forEachMessage visits each message of a shelf once, in the order of their numbers, whether it is in the log or the index.
func forEachMessage(r Reader, p prefix, visit func(*shelf.Message) error) error {
	// next is the lowest number that has not been passed.
	var next uint64
	visitIndexed := func(to []byte) error {
		return forEachBatch(r, Range{From: p.key(messageTag, next), To: to}, func(items []Item) error {
			for _, item := range items {
				m, err := p.decodeIndexed(item)
				if err == nil {
					err = visit(&m)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	visitPage := func(item Item) error {
		messages, err := p.decodePage(nil, item)
		if err != nil {
			return err
		}
		page := p.parsePageKey(item.Key)
		if page.First > next {
			if err := visitIndexed(p.key(messageTag, page.First)); err != nil {
				return err
			}
		}
		next = max(next, page.End)
		for i := range messages {
			if err := visit(&messages[i]); err != nil {
				return err
			}
		}
		return nil
	}

	err := forEachBatch(r, p.tagged(pageTag), func(items []Item) error {
		for _, item := range items {
			if err := visitPage(item); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return visitIndexed(p.key(messageTag + 1))
}
