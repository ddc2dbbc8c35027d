package child

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// pipeCapacity is what any system's pipe takes without waiting for its reader.
const pipeCapacity = 4096

// Ask writes question as one line, and returns the program's next line without its ending.
// The answer is valid until the next call. A timeout of zero sets no limit.
//
// After an error, which is an [*Error], the program is gone: a late answer could be taken for the next one.
func (p *Process) Ask(ctx context.Context, question []byte, timeout time.Duration) ([]byte, error) {
	defer p.endOnTimeout(ctx, timeout)()
	p.line = append(append(p.line[:0], question...), '\n')
	// A write fails when the program has closed its input, and then the read tells more.
	if len(p.line) <= pipeCapacity {
		_, _ = p.stdin.Write(p.line)
		return p.readLine()
	}
	// The program may begin to answer before it has read everything.
	long := p.line
	p.line = nil
	var writing sync.WaitGroup
	writing.Go(func() { _, _ = p.stdin.Write(long) })
	defer writing.Wait()
	return p.readLine()
}

// ReadLine is [Process.Ask] without a question.
func (p *Process) ReadLine(ctx context.Context, timeout time.Duration) ([]byte, error) {
	defer p.endOnTimeout(ctx, timeout)()
	return p.readLine()
}

// endOnTimeout ends the program when ctx is done or the time is up, unless cancel is called first.
func (p *Process) endOnTimeout(ctx context.Context, timeout time.Duration) (cancel func()) {
	stopWatching := context.AfterFunc(ctx, func() { p.end(context.Cause(ctx)) })
	if timeout <= 0 {
		return func() { stopWatching() }
	}
	timer := time.AfterFunc(timeout, func() { p.end(fmt.Errorf("%w within %v", ErrTimeout, timeout)) })
	return func() {
		stopWatching()
		timer.Stop()
	}
}

// readLine returns the program's next line. If there is none, it ends the program and says why.
func (p *Process) readLine() ([]byte, error) {
	line, err := p.lines.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		p.line = append(p.line[:0], line...)
		for errors.Is(err, bufio.ErrBufferFull) && len(p.line) <= p.maxOutput {
			line, err = p.lines.ReadSlice('\n')
			p.line = append(p.line, line...)
		}
		line = p.line
	}
	line = bytes.TrimRight(line, "\r\n")
	switch {
	case len(line) > p.maxOutput:
		return nil, p.fail(p.tooLong())
	case err == nil:
		return line, nil
	case p.await(): // the output has ended, and the program may be about to
		return nil, p.fail(fmt.Errorf("%w: %w", ErrEnded, cmp.Or(p.exit, errExitZero)))
	default:
		return nil, p.fail(fmt.Errorf("%w: it closed its output", ErrEnded))
	}
}

func (p *Process) tooLong() error { return fmt.Errorf("%w of %d bytes", ErrTooLong, p.maxOutput) }

// Run runs a program to its end, or until ctx is done, and returns its standard output. It gets no input.
// If the program fails, the error is an [*Error] and the output is what came until then.
func Run(ctx context.Context, c Command) ([]byte, error) {
	p, err := Start(c)
	if err != nil {
		return nil, err
	}
	var closing sync.WaitGroup
	defer closing.Wait()
	defer p.Stop()
	defer p.endOnTimeout(ctx, 0)()
	closing.Go(func() {
		_ = p.stdin.Close()
		<-p.exited
		_ = p.stdout.SetReadDeadline(time.Now().Add(grace))
	})
	output, _ := io.ReadAll(io.LimitReader(p.lines, int64(p.maxOutput)+1))
	if len(output) > p.maxOutput {
		return output[:p.maxOutput], p.fail(p.tooLong())
	}
	<-p.exited
	if p.exit != nil {
		return output, p.fail(p.exit)
	}
	if err := context.Cause(ctx); err != nil {
		return output, p.fail(err)
	}
	return output, nil
}
