package h2

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
)

func TestAStreamThatIsNotConsumedGetsNoCreditAndBlocksNoOther(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const held = 100
		s := serve(t)
		for id := uint32(1); id < 2*held; id += 2 {
			s.fields(id, post(), false)
			s.data(id, InitialWindow)
		}
		s.fields(1001, echo(), false)
		s.data(1001, 30_000)

		heard := s.heard()
		equal(t, "bytes echoed", heard.body[1001], 30_000)
		equal(t, "credit of a held stream", heard.credit[1], 0)
		equal(t, "the connection has credit", heard.credit[0] > held*InitialWindow, true)
		equal(t, "the held bytes are counted", Buffered() >= held*InitialWindow, true)

		s.data(1, 1)
		equal(t, "one byte too many", s.heard().resets[1], http2.ErrCodeFlowControl)
	})
}

func TestAWindowGrowsOnlyWhileItsBytesMoveOn(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := serve(t)
		s.fields(1, echo(), false)
		sent := 0
		fill := func() (window int) {
			window = InitialWindow + s.heard().credit[1] - sent
			s.data(1, window)
			sent += window
			return window
		}

		for range 10 { // the peer grants no credit for the echo
			fill()
		}
		equal(t, "credit is left", fill(), 0)
		equal(t, "bytes echoed", s.heard().body[1], InitialWindow)
		equal(t, "bytes taken meanwhile are bounded", sent <= InitialWindow+farWindow, true)

		_ = s.WriteWindowUpdate(0, 1<<30)
		_ = s.WriteWindowUpdate(1, 1<<30)
		fill()
		fill()
		equal(t, "the window has grown", fill() > farWindow*3/4, true)
		equal(t, "bytes echoed in the end", s.heard().body[1], sent)
	})
}

func TestAWindowGrowsWithTheRoundTrip(t *testing.T) {
	for roundTrip, want := range map[time.Duration]int{0: nearWindow, 4 * time.Millisecond: 500_000, time.Second: farWindow} {
		inBubble(t, func(t *testing.T) {
			s := serve(t)
			time.Sleep(roundTrip)
			_ = s.WriteSettingsAck()
			_ = s.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
			_ = s.WriteWindowUpdate(0, 1<<30)
			s.fields(1, echo(), false)
			widest := 0
			for sent := 0; sent < 4*farWindow; sent += frameSize {
				widest = max(widest, InitialWindow+s.heard().credit[1]-sent)
				s.data(1, frameSize)
			}
			equal(t, "the widest window", widest, want)
		})
	}
}

func TestPaddingIsCreditedBack(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := serve(t)
		s.fields(1, post(), false)
		for range 1000 {
			_ = s.WriteDataPadded(1, false, []byte("x"), make([]byte, 255))
		}
		equal(t, "resets", len(s.heard().resets), 0)
		equal(t, "bytes of the body", s.accepted()[0].in.Body.Len(), 1000)
	})
}

func TestAtTheMemoryLimitOnlyStreamsThatPileUpAreReset(t *testing.T) {
	defer func(tight, held, most int64) { tightMemory, heldMemory, maxMemory = tight, held, most }(tightMemory, heldMemory, maxMemory)
	tightMemory, heldMemory, maxMemory = 100<<10, 200<<10, 400<<10
	inBubble(t, func(t *testing.T) {
		s := serve(t)
		for id := uint32(1); id < 20; id += 2 {
			s.fields(id, post(), false)
			s.data(id, InitialWindow)
		}
		heard := s.heard()
		equal(t, "streams that are reset", len(heard.resets), 7)
		equal(t, "their code", heard.resets[19], http2.ErrCodeEnhanceYourCalm)
		equal(t, "the limit holds", Buffered() <= heldMemory, true)

		s.fields(21, echo(), false)
		s.data(21, 60_000)
		equal(t, "bytes echoed", s.heard().body[21], 60_000)
		equal(t, "the window has not grown", s.heard().credit[21] <= 60_000, true)

		for id := uint32(23); id < 43; id += 2 { // each of these moves by one byte, and then lacks credit
			_ = s.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1})
			s.fields(id, echo(), false)
			s.data(id, InitialWindow)
		}
		equal(t, "a stream that has moved, at first", s.heard().resets[23], http2.ErrCodeNo)
		equal(t, "one of the last", s.heard().resets[41], http2.ErrCodeEnhanceYourCalm)
		equal(t, "the last limit holds", Buffered() <= maxMemory, true)
	})
}

func TestFloodsEndTheConnection(t *testing.T) {
	const chatter, resets = "too many frames carry no message", "too many streams were reset"
	for name, flood := range map[string]struct {
		frame  func(s *served, id uint32)
		reason string
	}{
		"PING":       {func(s *served, _ uint32) { _ = s.WritePing(false, [8]byte{}) }, chatter},
		"SETTINGS":   {func(s *served, _ uint32) { _ = s.WriteSettings() }, chatter},
		"PRIORITY":   {func(s *served, id uint32) { _ = s.WritePriority(id, http2.PriorityParam{}) }, chatter},
		"unknown":    {func(s *served, _ uint32) { _ = s.WriteRawFrame(0x77, 0, 0, nil) }, chatter},
		"empty DATA": {func(s *served, _ uint32) { _ = s.WriteData(1, false, nil) }, chatter},
		"rapid reset": {func(s *served, id uint32) {
			s.fields(id, post(), true)
			_ = s.WriteRSTStream(id, http2.ErrCodeCancel)
		}, resets},
		"provoked reset": {func(s *served, id uint32) {
			s.fields(id, post(), true)
			_ = s.WriteWindowUpdate(id, maxCredit)
		}, resets},
		"malformed requests":     {func(s *served, id uint32) { s.fields(id, fields(":method", "GET"), true) }, resets},
		"streams past the limit": {func(s *served, id uint32) { s.fields(id, post(), false) }, resets},
		"empty CONTINUATION": {func(s *served, id uint32) {
			if id == 3 {
				_ = s.WriteHeaders(http2.HeadersFrameParam{StreamID: 3})
			}
			_ = s.WriteContinuation(3, false, nil)
		}, "a header block is too large"},
		"full CONTINUATION": {func(s *served, id uint32) {
			if id == 3 {
				_ = s.WriteHeaders(http2.HeadersFrameParam{StreamID: 3})
			}
			_ = s.WriteContinuation(3, false, make([]byte, 1000))
		}, "a header block is too large"},
		"many settings in a frame": {func(s *served, _ uint32) {
			_ = s.WriteSettings(make([]http2.Setting, 100)...)
		}, "a frame has too many settings"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				s := serve(t)
				s.fields(1, post(), false)
				for i := range uint32(allowanceBurst + MaxStreams + 1) {
					flood.frame(s, 3+2*i)
				}
				heard := s.heard()
				if !strings.HasPrefix(heard.goAway, "ENHANCE_YOUR_CALM") || !strings.HasSuffix(heard.goAway, flood.reason) {
					t.Errorf("the GOAWAY says %q", heard.goAway)
				}
				equal(t, "the connection is closed", heard.closed, true)
				equal(t, "its streams are broken", s.accepted()[0].failure() != nil, true)
			})
		})
	}
}

func TestOrdinaryPingsAndCancellationsAreNoFlood(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := serve(t)
		for id := uint32(1); id < 4*(allowanceBurst+100); id += 4 {
			s.fields(id, echo(), false)
			_ = s.WriteData(id, true, []byte("x"))
			_ = s.WritePing(false, [8]byte{})
			s.fields(id+2, post(), false)
			_ = s.WriteRSTStream(id+2, http2.ErrCodeCancel)
		}
		equal(t, "GOAWAY", s.heard().goAway, "")
	})
}

func TestCancelledStreamsCountUntilTheirOwnersCloseThem(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := serve(t)
		s.keeps = true
		for id := uint32(1); id < 6*MaxStreams; id += 2 {
			s.fields(id, post(), true)
			_ = s.WriteRSTStream(id, http2.ErrCodeCancel)
			time.Sleep(time.Second / allowanceRate)
		}
		equal(t, "streams accepted", len(s.accepted()), 2*MaxStreams)
		equal(t, "the next", s.heard().resets[4*MaxStreams+1], http2.ErrCodeRefusedStream)
	})
}

func TestAClientThatDoesNotReadIsNotReadEither(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := serveDeaf(t)
		began, requests := time.Now(), uint32(0)
		// The echo has the request's trailer, which no flow control holds back.
		for ; time.Since(began) == 0; requests++ {
			s.fields(2*requests+1, echo(), false)
			s.fields(2*requests+1, fields("x-filler", strings.Repeat("\x80", 7000)), true)
		}
		equal(t, "the backlog is bounded", requests < 2*maxBacklog/7000, true)
		equal(t, "the connection ends after the time-out", time.Since(began) < 2*testOptions.IdleTimeout, true)
	})
}

func TestHeaderTablesAndHeadsAreBounded(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := serve(t)
		_ = s.WriteSettings(http2.Setting{ID: http2.SettingHeaderTableSize, Val: 1 << 30})
		// Each further byte of this block stands for the whole field.
		head := post()
		for range 5000 {
			head = head.Add("x-bomb", strings.Repeat("x", 3000))
		}
		s.fields(1, head, true)
		bombed := s.accepted()[0].stream
		equal(t, "the head is too large", bombed.HeadTooLarge, true)
		equal(t, "what is kept of it is bounded", bombed.Head().Size() <= int64(testOptions.MaxHead), true)
		equal(t, "the table for answers", s.conn.encoder.MaxDynamicTableSize(), tableSize)

		s.fields(3, post(), true)
		equal(t, "the next head is whole", len(s.accepted()[1].stream.Head()), len(post()))

		s.encoder.SetMaxDynamicTableSizeLimit(1 << 20)
		s.encoder.SetMaxDynamicTableSize(1 << 20)
		s.fields(5, post(), true)
		equal(t, "a larger table for requests", s.heard().goAway, "COMPRESSION_ERROR after 3: a header block cannot be decoded")
	})
}

func TestARequestThatHTTP1WouldMisreadIsReset(t *testing.T) {
	for name, head := range map[string]Fields{
		"a line break in a value":  post("x-a", "1\r\nx-b: 2"),
		"a colon in a name":        post("x-a: 1", "2"),
		"a line break in the path": fields(":method", "GET", ":scheme", "http", ":path", "/\r\n"),
		"an absolute path":         fields(":method", "GET", ":scheme", "http", ":path", "http://b/"),
		"chunks":                   post("transfer-encoding", "chunked"),
		"two lengths":              post("content-length", "0", "content-length", "1"),
		"a signed length":          post("content-length", "+0"),
		"a length with no body":    post("content-length", "1"),
	} {
		inBubble(t, func(t *testing.T) {
			s := serve(t)
			s.fields(1, head, true)
			equal(t, name, s.heard().resets[1], http2.ErrCodeProtocol)
			equal(t, name+": streams accepted", len(s.accepted()), 0)
		})
	}
}

func TestAServersTimeOuts(t *testing.T) {
	pingFor := func(s *served, d time.Duration) {
		for began := time.Now(); time.Since(began) < d; time.Sleep(time.Second) {
			_ = s.WritePing(false, [8]byte{})
		}
	}
	inBubble(t, func(t *testing.T) {
		s := serve(t)
		s.fields(1, echo(), false)
		time.Sleep(time.Hour)
		equal(t, "closed with a quiet stream", s.heard().closed, false)
		_ = s.WriteData(1, true, nil)
		pingFor(s, testOptions.IdleTimeout-time.Second)
		equal(t, "closed before the time-out", s.heard().closed, false)
		pingFor(s, 3*time.Second)
		equal(t, "an idle connection", s.heard().goAway, "NO_ERROR after 1: ")
	})
	inBubble(t, func(t *testing.T) {
		s := serve(t)
		_ = s.WriteHeaders(http2.HeadersFrameParam{StreamID: 1})
		for range 40 {
			time.Sleep(time.Second)
			_ = s.WriteContinuation(1, false, []byte{0x82})
		}
		equal(t, "a head that trickles", s.heard().goAway, "ENHANCE_YOUR_CALM after 0: a head has stalled")
	})
}

func TestGoAwayLetsOpenStreamsEnd(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := serve(t)
		s.fields(1, echo(), false)
		s.accepted()
		s.conn.GoAway()
		s.fields(3, echo(), true)
		equal(t, "GOAWAY", s.heard().goAway, "NO_ERROR after 1: ")
		equal(t, "a late stream", s.heard().resets[3], http2.ErrCodeRefusedStream)
		equal(t, "closed early", s.heard().closed, false)

		_ = s.WriteData(1, true, []byte("last"))
		equal(t, "bytes echoed", s.heard().body[1], 4)
		equal(t, "closed", s.heard().closed, true)
	})
}

func TestStreamsTakeTurnsAtTheConnectionsWindow(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := serve(t)
		for _, id := range []uint32{1, 3, 5} {
			s.fields(id, echo(), false)
			s.data(id, InitialWindow) // the first echo uses up the connection's window
		}
		for range 4 {
			s.heard()
			_ = s.WriteWindowUpdate(0, 1000)
		}
		equal(t, "bytes of the second", s.heard().body[3], 2000)
		equal(t, "bytes of the third", s.heard().body[5], 2000)
	})
}

func TestCancelledStreamsLeaveTheQueueForTheConnectionsWindow(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := serve(t)
		for id := uint32(1); id < 20; id += 2 {
			s.fields(id, echo(), false)
			s.data(id, InitialWindow) // the first echo uses up the connection's window
			_ = s.WriteRSTStream(id, http2.ErrCodeCancel)
		}
		s.heard()
		s.conn.mu.Lock()
		defer s.conn.mu.Unlock()
		equal(t, "streams in the queue", len(s.conn.queue), 0)
	})
}
