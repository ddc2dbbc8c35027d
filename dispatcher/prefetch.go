package dispatcher

import (
	"context"
	"sync"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

const (
	// prefetchBytes is how much of the log one read in the background fetches.
	prefetchBytes = 2 << 20
	// prefetchWithin is the longest time between two reads of a core that counts as draining. So few flows can drain at
	// once, and a slow schedule keeps little in memory.
	prefetchWithin = 50 * time.Millisecond
)

// A prefetchingSource reads the next part of the log in the background while its core drains a backlog, so that the
// store's reads overlap the deliveries. Only the core's writer may call Read.
type prefetchingSource struct {
	Source
	scheduler *Scheduler
	// listed is the core's Backlog.End. Pages beyond it are not fetched, since a shared store may yet take them back.
	listed *uint64

	// lastEnd is where the last read ended that left a backlog, and lastRead is when.
	lastEnd  uint64
	lastRead time.Time
	// next is nil unless the messages from lastEnd on have been asked for.
	next *prefetch
	// running counts the reads in the background, including any whose result is no longer wanted.
	running sync.WaitGroup
}

// A prefetch is one read in the background.
type prefetch struct {
	// done is closed once messages is set. That is empty if the read failed.
	done     chan struct{}
	messages []shelf.Message
}

func (s *prefetchingSource) Read(ctx context.Context, from uint64, maxBytes int) (messages []shelf.Message, err error) {
	continues := from == s.lastEnd
	draining := continues && time.Since(s.lastRead) < prefetchWithin
	if continues && s.next != nil {
		<-s.next.done
		messages, s.next = s.next.messages, nil
	}
	if len(messages) == 0 {
		if messages, err = s.Source.Read(ctx, from, maxBytes); err != nil || len(messages) == 0 {
			return messages, err
		}
	}
	if end := messages[len(messages)-1].Page.End; end < *s.listed {
		s.lastEnd, s.lastRead, s.next = end, time.Now(), nil
		if draining {
			s.start(ctx)
		}
	}
	return messages, nil
}

// start begins to read from lastEnd on.
func (s *prefetchingSource) start(ctx context.Context) {
	p := &prefetch{done: make(chan struct{})}
	s.next = p
	from, listed := s.lastEnd, *s.listed
	s.running.Add(1)
	s.scheduler.Go(func() {
		defer s.running.Done()
		defer close(p.done)
		messages, err := s.Source.Read(ctx, from, prefetchBytes)
		if err != nil {
			return // The core's own read will meet the error again, and report it.
		}
		for len(messages) > 0 && messages[len(messages)-1].Number >= listed {
			messages = messages[:len(messages)-1]
		}
		p.messages = messages
	})
}
