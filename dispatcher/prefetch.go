package dispatcher

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

const (
	// prefetchBytes is how much of the log one read in the background fetches.
	prefetchBytes = 2 << 20
	// A core counts as draining once it has read drainingBytes in a row, with less than drainingGap between two reads.
	// So a slow schedule, or one of many flows that share the upstream, keeps little in memory.
	drainingBytes = 8 << 20
	drainingGap   = 50 * time.Millisecond
)

// A prefetchingSource reads the next part of the log in the background while its core drains a backlog, so that the
// store's reads overlap the deliveries. Only the core's writer may call Read.
type prefetchingSource struct {
	Source
	scheduler *Scheduler
	// listed is the core's Backlog.End. Pages beyond it are not fetched, since a shared store may yet take them back.
	listed *uint64

	// end is where the last read ended.
	end uint64
	// runBytes is how much the latest run of reads has asked for, and readAt is the time of its last read.
	runBytes int
	readAt   time.Time
	// fetched has messages from end on, and next is the read that goes on after them. Either may be nil.
	fetched []shelf.Message
	next    *prefetch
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
	if from == s.end {
		messages = s.takeFetched(maxBytes)
	} else {
		s.fetched, s.next = nil, nil
		s.runBytes = 0
	}
	if len(messages) == 0 {
		if messages, err = s.Source.Read(ctx, from, maxBytes); err != nil || len(messages) == 0 {
			return messages, err
		}
	}
	s.end = messages[len(messages)-1].Page.End
	if s.end < *s.listed && s.draining(maxBytes) && s.next == nil {
		s.start(ctx, s.fetchedEnd())
	}
	return messages, nil
}

// fetchedEnd returns the number that follows all that has been read or fetched. Counting the fetched messages would not
// give that, because the log has gaps where pages have been freed.
func (s *prefetchingSource) fetchedEnd() uint64 {
	if len(s.fetched) == 0 {
		return s.end
	}
	return s.fetched[len(s.fetched)-1].Page.End
}

// draining counts a read that has left a backlog, and reports whether the core is draining.
func (s *prefetchingSource) draining(bytes int) bool {
	now := time.Now()
	if now.Sub(s.readAt) > drainingGap {
		s.runBytes = 0
	}
	s.readAt = now
	s.runBytes = min(s.runBytes+bytes, drainingBytes)
	return s.runBytes == drainingBytes
}

// takeFetched returns the whole pages of about maxBytes from the reads in the background, and waits for one if it must.
func (s *prefetchingSource) takeFetched(maxBytes int) []shelf.Message {
	if len(s.fetched) == 0 && s.next != nil {
		<-s.next.done
		s.fetched, s.next = s.next.messages, nil
	}
	count := 0
	for count < len(s.fetched) {
		m := &s.fetched[count]
		count++
		maxBytes -= len(m.Head) + len(m.Body)
		if maxBytes <= 0 && m.Number+1 == m.Page.End {
			break
		}
	}
	// A job points into the result. The copy keeps one slow delivery from holding all that was fetched in memory.
	messages := slices.Clone(s.fetched[:count])
	s.fetched = s.fetched[count:]
	if len(s.fetched) == 0 {
		s.fetched = nil
	}
	return messages
}

// start begins to read from the given number on.
func (s *prefetchingSource) start(ctx context.Context, from uint64) {
	listed := *s.listed
	if from >= listed {
		return
	}
	p := &prefetch{done: make(chan struct{})}
	s.next = p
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
