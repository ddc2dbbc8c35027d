package fleet

import "sync"

// A line holds up to about so much before those who join it must wait.
const (
	maxLineLetters = 4096
	maxLineBytes   = 64 << 20
)

// A line puts letters back into the planned order. It has no goroutine: whoever brings the letter
// that is next hands over all that are ready, while the others go on computing.
type line struct {
	hand func(position int, l *Message)
	// steady says that the next letter is sure to come while the others wait. It is not if an executor
	// can be lost, because those who wait would have to take over.
	steady bool

	mu        sync.Mutex
	held      map[int]chan struct{} // by position, those who wait until their letter has gone
	waiting   map[int]*Message
	bytes     int
	next      int
	handing   bool
	dissolved bool
}

func newLine(hand func(int, *Message), steady bool) *line {
	return &line{hand: hand, steady: steady, waiting: map[int]*Message{}, held: map[int]chan struct{}{}}
}

// join must be called once for each position. letter may be nil.
func (l *line) join(position int, letter *Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting[position] = letter
	l.bytes += letter.size()
	if !l.handing {
		l.handOver()
	}
	if position >= l.next && (len(l.waiting) > maxLineLetters || l.bytes > maxLineBytes) && (l.steady || l.handing) && !l.dissolved {
		gone := make(chan struct{})
		l.held[position] = gone
		l.mu.Unlock()
		<-gone
		l.mu.Lock()
	}
}

// handOver needs mu held, and lets go of it in between.
func (l *line) handOver() {
	l.handing = true
	for {
		letter, ready := l.waiting[l.next]
		if !ready {
			break
		}
		delete(l.waiting, l.next)
		l.mu.Unlock()
		l.hand(l.next, letter)
		l.mu.Lock()
		l.bytes -= letter.size()
		l.release(l.next)
		l.next++
	}
	if l.handing = false; !l.steady {
		l.releaseAll()
	}
}

// release wakes only the one whom it concerns, since a fleet of many grades can have thousands waiting.
func (l *line) release(position int) {
	if gone, ok := l.held[position]; ok {
		close(gone)
		delete(l.held, position)
	}
}

func (l *line) releaseAll() {
	for position := range l.held {
		l.release(position)
	}
}

// dissolve lets everyone go.
func (l *line) dissolve() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dissolved = true
	l.releaseAll()
}
