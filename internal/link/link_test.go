package link_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simdc/deviceflow/internal/link"
)

var phone = link.Sender{Device: "phone"}

// checkTook checks the time since began to a thousandth, since the clock is a fake one.
func checkTook(t *testing.T, what string, began time.Time, want time.Duration) {
	t.Helper()
	if took := time.Since(began); (took - want).Abs() > want/1000 {
		t.Errorf("%s took %v, want %v", what, took, want)
	}
}

// A blank reads as any bytes at all.
type blank struct{}

func (blank) Read(p []byte) (int, error) { return len(p), nil }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// movers are the three ways to move size bytes over a link.
var movers = map[string]func(t *link.Transfer, size int64) error{
	"reader": func(t *link.Transfer, size int64) error {
		_, err := io.Copy(io.Discard, link.NewReader(t, io.LimitReader(blank{}, size), -1))
		return err
	},
	"writer": func(t *link.Transfer, size int64) error {
		w := link.NewWriter(t, io.Discard)
		_, err := io.CopyN(w, blank{}, size)
		return errors.Join(err, w.Close())
	},
	"callbacks": func(t *link.Transfer, size int64) error {
		ended := make(chan struct{})
		for left := size; left > 0; left -= 16 << 10 {
			t.Send(min(left, 16<<10), nil)
		}
		t.Send(0, func() { close(ended) })
		<-ended
		return nil
	},
}

func TestTransferTakesSizeOverRate(t *testing.T) {
	for name, move := range movers {
		for _, rate := range []float64{100, 100e3, 1e6, 10e6, 100e6} {
			for _, latency := range []time.Duration{0, 200 * time.Millisecond} {
				t.Run(fmt.Sprintf("%s/%v/%v", name, rate, latency), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						s := link.NewTable().Open(phone, link.Settings{Up: rate, Latency: latency})
						defer s.Close()
						began := time.Now()
						if err := move(&s.Up, int64(rate/2)); err != nil {
							t.Fatal(err)
						}
						checkTook(t, "the transfer", began, time.Second/2+latency/2)
					})
				})
			}
		}
	}
}

func TestThousandDevicesEachGetTheirRate(t *testing.T) {
	for name, move := range movers {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const devices, size = 1000, 50_000
				table := link.NewTable()
				var all sync.WaitGroup
				for i := range devices {
					all.Go(func() {
						rate := 100e3 + 1e3*float64(i)
						s := table.Open(link.Sender{Device: fmt.Sprint(i)}, link.Settings{Down: rate})
						defer s.Close()
						began := time.Now()
						if err := move(&s.Down, size); err != nil {
							t.Error(err)
						}
						checkTook(t, "a transfer", began, time.Duration(size/rate*float64(time.Second)))
					})
				}
				all.Wait()
				if table.Len() != 0 || table.Down.Waiting() != 0 || table.Down.Bytes() != devices*size {
					t.Errorf("left are %d links and %d transfers, after %d bytes", table.Len(), table.Down.Waiting(), table.Down.Bytes())
				}
			})
		})
	}
}

func TestStreamsShareALinkFairly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := link.NewTable()
		began := time.Now()
		var all sync.WaitGroup
		send := func(what string, at time.Duration, size int64, want time.Duration) {
			all.Go(func() {
				time.Sleep(at)
				s := table.Open(phone, link.Settings{Up: 1e6})
				defer s.Close()
				s.Up.Send(size, nil)
				if err := s.Up.Wait(t.Context()); err != nil {
					t.Error(err)
				}
				checkTook(t, what, began.Add(at), want)
			})
		}
		send("the model", 0, 24e6, 26*time.Second+500*time.Microsecond)
		send("the log", time.Second, 2e6, 4*time.Second)
		send("the heartbeat", 10*time.Second, 500, time.Millisecond)
		all.Wait()
		if got, want := table.Up.Waited(), 30*time.Second; (got - want).Abs() > 2*time.Millisecond {
			t.Errorf("the streams waited %v, want %v", got, want)
		}
	})
}

func TestClosedStreamGivesUpItsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := link.NewTable()
		leaving, staying := table.Open(phone, link.Settings{Up: 1e6}), table.Open(phone, link.Settings{})
		defer staying.Close()
		began := time.Now()
		leaving.Up.Send(1e6, func() { t.Error("a closed stream was called back") })
		staying.Up.Send(2e6, nil)

		time.AfterFunc(time.Second, leaving.Close)
		if err := leaving.Up.Wait(t.Context()); !errors.Is(err, link.ErrClosed) {
			t.Errorf("the closed stream's wait ended with %v", err)
		}
		if err := staying.Up.Wait(t.Context()); err != nil {
			t.Error(err)
		}
		checkTook(t, "the other transfer", began, 2500*time.Millisecond)
	})
}

func TestWriterDelaysEveryWriteAndKeepsTheBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := link.NewTable().Open(phone, link.Settings{Latency: 60 * time.Millisecond})
		defer s.Close()
		var got, want bytes.Buffer
		var arrivals, wantArrivals []time.Time
		w := link.NewWriter(&s.Down, writerFunc(func(p []byte) (int, error) {
			arrivals = append(arrivals, time.Now())
			return got.Write(p)
		}))

		random := rand.NewChaCha8([32]byte{})
		message := make([]byte, 100)
		for range 200 {
			_, _ = random.Read(message)
			wantArrivals = append(wantArrivals, time.Now().Add(30*time.Millisecond))
			if _, err := io.MultiWriter(w, &want).Write(message); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Duration(random.Uint64() % uint64(10*time.Millisecond)))
		}
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(got.Bytes(), want.Bytes()) || !slices.EqualFunc(arrivals, wantArrivals, time.Time.Equal) {
			t.Error("the bytes or their times of arrival differ")
		}
	})
}

func TestWriterReportsAFailedWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := link.NewTable().Open(phone, link.Settings{Down: 1e6})
		defer s.Close()
		w := link.NewWriter(&s.Down, writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe }))
		if _, err := io.Copy(w, blank{}); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("the copy ended with %v", err)
		}
		if err := w.Close(); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("Close returned %v", err)
		}
	})
}

func TestStopEndsWaits(t *testing.T) {
	for _, name := range []string{"reader", "writer"} {
		synctest.Test(t, func(t *testing.T) {
			table := link.NewTable()
			s := table.Open(phone, link.Settings{Up: 1})
			defer s.Close()
			time.AfterFunc(time.Second, table.Stop)
			began := time.Now()
			if err := movers[name](&s.Up, 1e6); !errors.Is(err, link.ErrClosed) {
				t.Errorf("the %s ended with %v", name, err)
			}
			checkTook(t, "the "+name, began, time.Second)
		})
	}
}
