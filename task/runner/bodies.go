package runner

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
)

const (
	// inlineBudget is how many bytes of bodies the virtual clock's messages may carry in memory.
	// The shelf can hold them twice for a while, when delayed messages move from its log to its index.
	inlineBudget = 128 << 20
	// maxInlineBody is the largest body, in bytes, that a message carries. The shelf copies a message several
	// times, which for a larger body costs more time and memory than a reference does.
	maxInlineBody = 4 << 10
	// bodyBlobSize is the size, in bytes, at which the bodies that have gathered in memory are stored as a blob.
	// Bodies that are delivered before so many gather never reach the disk.
	bodyBlobSize = 16 << 20
	// maxOpenBlobs is how many blobs stay open for reading, since delayed messages read their bodies out of order.
	maxOpenBlobs = 128
	// fileSerial marks the serial of a body that is a file.
	fileSerial = 1 << 63
)

// A bodyStore lets a round on the virtual clock be larger than memory. Messages carry small bodies until a budget is
// used up. All other messages are [shelf.Large], whatever their size, and
// their bodies go to a blob folder.
//
// A file for each of millions of small bodies would be far too slow, so a blob holds many bodies, end to end.
// No body spans two blobs. A large message's origin names its body, as on any shelf. Here the origin's serial is the
// body's position: the number of bytes that were stored before it, since the store was last cleared.
//
// A body that is already a file stays one. Its serial has the bit fileSerial, and a count.
type bodyStore struct {
	folder *blob.Folder
	budget int
	// inlineBytes is the size of the bodies that messages carry.
	inlineBytes int

	// files has the messages that have a tail, by their serials, and filesAdded counts all that it has had.
	files      map[uint64]*fleet.Message
	filesAdded uint64

	// blobStarts has the position of each blob's first byte, in ascending order. A blob is named by that position.
	blobStarts []uint64
	// blobBodies counts the bodies of each blob that are still needed, and unstoredBodies those in unstored.
	blobBodies     []int
	unstoredBodies int
	// unstored has the bodies that follow the last blob, from the position unstoredStart.
	unstored      []byte
	unstoredStart uint64

	// open has the blobs that are open. Each blob takes the slot of its index, modulo the number of slots.
	open   [maxOpenBlobs]openBlob
	buffer []byte
}

// An openBlob is a slot for a blob that is being read. The slot is free if file is nil.
type openBlob struct {
	file  blobFile
	index int
}

func (b *openBlob) close() {
	if b.file != nil {
		_ = b.file.Close() // The file was only read.
		b.file = nil
	}
}

// A blobFile is an object of a [blob.Folder].
type blobFile interface {
	io.ReaderAt
	io.Closer
}

func openBodyStore(dir string, budget int) (*bodyStore, error) {
	folder, err := blob.OpenFolder(dir)
	if err != nil {
		return nil, err
	}
	return &bodyStore{folder: folder, budget: budget, files: map[uint64]*fleet.Message{}}, nil
}

func bodyBlobName(start uint64) string { return strconv.FormatUint(start, 10) }

// attach gives m the body that a device sent: the bytes themselves, or a reference to them.
func (s *bodyStore) attach(ctx context.Context, m *shelf.Message, sent *fleet.Message) error {
	m.Size = sent.Size()
	if sent.Tail != nil {
		s.filesAdded++
		m.Kind = shelf.Large
		m.Origin.Serial = fileSerial | s.filesAdded
		s.files[m.Origin.Serial] = sent
		return nil
	}
	body := sent.Body
	if len(body) <= maxInlineBody && s.inlineBytes+len(body) <= s.budget {
		m.Kind = shelf.Inline
		m.Body = body
		s.inlineBytes += len(body)
		return nil
	}

	m.Kind = shelf.Large
	m.Origin.Serial = s.unstoredStart + uint64(len(s.unstored))
	s.unstored = append(s.unstored, body...)
	s.unstoredBodies++
	if len(s.unstored) < bodyBlobSize {
		return nil
	}
	if err := blob.Write(ctx, s.folder, bodyBlobName(s.unstoredStart), s.unstored); err != nil {
		return err
	}
	s.blobStarts = append(s.blobStarts, s.unstoredStart)
	s.blobBodies = append(s.blobBodies, s.unstoredBodies)
	s.emptyUnstored()
	return nil
}

func (s *bodyStore) emptyUnstored() {
	s.unstoredStart += uint64(len(s.unstored))
	s.unstored = s.unstored[:0]
	s.unstoredBodies = 0
}

// deliver hands a message's body to the aggregator, and frees it.
func (s *bodyStore) deliver(ctx context.Context, m *shelf.Message, to *aggregator.Aggregator) (err error) {
	if sent := s.files[m.Origin.Serial]; sent != nil {
		err = sent.Read(func(body *io.SectionReader) error {
			_, err := to.ReceiveChecked(ctx, body, body.Size())
			return err
		})
	} else {
		var body []byte
		if body, err = s.read(ctx, m); err == nil {
			_, err = to.Receive(ctx, body)
		}
	}
	s.discard(m)
	return err
}

// discard frees the body of a message that has met its fate. Call it at most once for a message, and not after deliver or clear.
func (s *bodyStore) discard(m *shelf.Message) {
	switch position := m.Origin.Serial; {
	case m.Kind == shelf.Inline:
		s.inlineBytes -= int(m.Size)
	case position&fileSerial != 0:
		s.files[position].Discard()
		delete(s.files, position)
	case position >= s.unstoredStart:
		if s.unstoredBodies--; s.unstoredBodies == 0 {
			s.emptyUnstored()
		}
	default:
		index := s.blobIndex(position)
		if s.blobBodies[index]--; s.blobBodies[index] > 0 {
			return
		}
		if slot := &s.open[index%maxOpenBlobs]; slot.index == index {
			slot.close()
		}
		_ = s.folder.Delete(context.Background(), bodyBlobName(s.blobStarts[index])) // It goes with the scratch folder at the latest.
	}
}

// blobIndex returns the index of the blob that has a position.
func (s *bodyStore) blobIndex(position uint64) int {
	index, startsBlob := slices.BinarySearch(s.blobStarts, position)
	if !startsBlob {
		index--
	}
	return index
}

// read returns a body that is not a file. The body is valid until the next call of any method.
func (s *bodyStore) read(ctx context.Context, m *shelf.Message) ([]byte, error) {
	if m.Kind == shelf.Inline {
		return m.Body, nil
	}
	position := m.Origin.Serial
	if position >= s.unstoredStart {
		return s.unstored[position-s.unstoredStart:][:m.Size], nil
	}

	index := s.blobIndex(position)
	file, err := s.blobAt(ctx, index)
	if err != nil {
		return nil, err
	}
	s.buffer = slices.Grow(s.buffer[:0], int(m.Size))[:m.Size]
	_, err = file.ReadAt(s.buffer, int64(position-s.blobStarts[index]))
	return s.buffer, err
}

// blobAt returns the blob with an index in blobStarts. The store closes it later.
func (s *bodyStore) blobAt(ctx context.Context, index int) (blobFile, error) {
	slot := &s.open[index%maxOpenBlobs]
	if slot.file != nil && slot.index == index {
		return slot.file, nil
	}
	slot.close()
	object, _, err := s.folder.Open(ctx, bodyBlobName(s.blobStarts[index]))
	if err != nil {
		return nil, err
	}
	file, ok := object.(blobFile)
	if !ok {
		return nil, errors.Join(errors.New("a blob of bodies cannot be read in part"), object.Close())
	}
	*slot = openBlob{file: file, index: index}
	return file, nil
}

func (s *bodyStore) closeBlobs() {
	for i := range min(len(s.blobStarts), maxOpenBlobs) {
		s.open[i].close()
	}
}

// clear frees all bodies, including those of dropped messages. Call it only when the shelf is empty.
func (s *bodyStore) clear(ctx context.Context) error {
	s.closeBlobs()
	for _, start := range s.blobStarts {
		if err := s.folder.Delete(ctx, bodyBlobName(start)); err != nil {
			return err
		}
	}
	for _, sent := range s.files {
		sent.Discard()
	}
	clear(s.files)
	s.inlineBytes = 0
	s.blobBodies = s.blobBodies[:0]
	s.unstoredBodies = 0
	s.blobStarts = s.blobStarts[:0]
	s.unstored = s.unstored[:0]
	s.unstoredStart = 0
	return nil
}

// close leaves the blobs, which go with the run's scratch folder.
func (s *bodyStore) close() {
	s.closeBlobs()
	_ = s.folder.Close() // Nothing in the folder is needed any more.
}
