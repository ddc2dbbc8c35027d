package h2

import (
	"golang.org/x/net/http2"
)

// control acts on a frame that carries no part of a message. The caller holds mu.
func (c *Conn) control(frame http2.Frame) error {
	switch f := frame.(type) {
	case *http2.WindowUpdateFrame:
		return c.addCredit(f.StreamID, int64(f.Increment))
	case *http2.RSTStreamFrame:
		return c.resetByPeer(f.StreamID, f.ErrCode)
	case *http2.SettingsFrame:
		if err := c.applySettings(f); err != nil {
			return err
		}
	case *http2.PingFrame:
		if !f.IsAck() {
			_ = c.framer.WritePing(true, f.Data)
		}
	case *http2.GoAwayFrame:
		if c.isClient() { // a client that says so hangs up when its streams have ended
			c.refuseAfter(f.LastStreamID)
		}
	case *http2.PriorityFrame:
		if f.StreamDep == f.StreamID {
			return protocolViolation("a stream depends on itself")
		}
	case *http2.PushPromiseFrame:
		return protocolViolation("push is not allowed")
	}
	return c.countChatter()
}

func (c *Conn) addCredit(id uint32, credit int64) error {
	const overflow = "a window has grown too large"
	if id == 0 {
		c.sendCredit += credit
		if c.sendCredit > maxCredit {
			return Violation{http2.ErrCodeFlowControl, overflow}
		}
		return nil
	}

	s, err := c.find(id)
	if s == nil {
		return err
	}
	if s.sendCredit+credit > maxCredit {
		return c.reject(s, http2.ErrCodeFlowControl, overflow)
	}
	s.accepted = true
	c.addStreamCredit(s, credit)
	return nil
}

func (c *Conn) addStreamCredit(s *Stream, credit int64) {
	if s.sendCredit <= 0 {
		c.touch(s)
	}
	s.sendCredit += credit
}

func (c *Conn) resetByPeer(id uint32, code http2.ErrCode) error {
	s, err := c.find(id)
	if s == nil {
		return err
	}
	if code == http2.ErrCodeRefusedStream && c.isClient() && s.in.Head == nil {
		s.fail(ErrRefused)
	} else {
		s.fail(ResetError{code})
	}
	c.touch(s)
	if s.sentEnd {
		return nil
	}
	return c.countReset()
}

func (c *Conn) applySettings(f *http2.SettingsFrame) error {
	const maxSettings = 32 // six are in use, and each may cost a pass over the streams
	if f.IsAck() {
		roundTrip := c.now.Sub(c.greetedAt)
		c.fullWindow = int(min(max(fullRate*roundTrip.Seconds(), nearWindow), farWindow))
		return nil
	}
	if f.NumSettings() > maxSettings {
		return Violation{http2.ErrCodeEnhanceYourCalm, "a frame has too many settings"}
	}
	if err := f.ForeachSetting(c.applySetting); err != nil {
		return explainFrameError(err)
	}
	_ = c.framer.WriteSettingsAck()
	if !c.hasSettings && c.isClient() {
		close(c.client.greeted)
	}
	c.hasSettings = true
	return nil
}

func (c *Conn) applySetting(setting http2.Setting) error {
	if err := setting.Valid(); err != nil {
		return err
	}
	switch {
	case setting.ID == http2.SettingHeaderTableSize:
		c.encoder.SetMaxDynamicTableSize(setting.Val) // the encoder never goes above tableSize
	case setting.ID == http2.SettingMaxConcurrentStreams && c.isClient():
		c.client.maxStreams = int64(setting.Val)
	case setting.ID == http2.SettingMaxHeaderListSize && c.isClient():
		c.client.maxHead = int64(setting.Val)
	case setting.ID == http2.SettingInitialWindowSize:
		change := int64(setting.Val) - c.peerWindow
		c.peerWindow += change
		for _, s := range c.streams {
			c.addStreamCredit(s, change)
			if s.sendCredit > maxCredit {
				return http2.ConnectionError(http2.ErrCodeFlowControl)
			}
		}
	}
	return nil
}
