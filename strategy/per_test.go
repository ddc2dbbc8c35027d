package strategy_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/strategy"
)

func TestDrawsPerDeviceRoundHoldWithinARoundAndChangeWithTheNext(t *testing.T) {
	s := load(t, `{delay: {exponential: {mean: 1s}, per: device-round}, dropout: {chance: 0.3, per: Device-Round}}`)
	var lostFirst, lostBoth int
	for i := range 4000 {
		device := fmt.Append(nil, "phone-", i)
		wait, dropped := decide(s, 0, strategy.Message{Position: i, Device: device, Key: []byte("a")})
		waitAgain, droppedAgain := decide(s, 0, strategy.Message{Position: i + 1, Device: device, Key: []byte("b")})
		waitNext, droppedNext := decide(s, 1, strategy.Message{Position: i, Device: device, Key: []byte("a")})
		if wait != waitAgain || dropped != droppedAgain || wait == waitNext {
			t.Fatalf("%s waits %v, %v and %v, and is dropped: %v, %v",
				device, wait, waitAgain, waitNext, dropped, droppedAgain)
		}
		if dropped {
			lostFirst++
		}
		if dropped && droppedNext {
			lostBoth++
		}
	}
	// Independent rounds lose 30% and 9%. The bounds are four standard deviations.
	if lostFirst < 1084 || lostFirst > 1316 || lostBoth < 288 || lostBoth > 432 {
		t.Errorf("of 4000 devices, %d are lost in the first round, and %d in both", lostFirst, lostBoth)
	}
}

// Users repeat experiments from their seeds, so these values must never change.
func TestDrawsKeepTheirValues(t *testing.T) {
	for per, want := range map[string]string{"message": "0.968291", "device": "0.339909", "device-round": "0.012309"} {
		s := load(t, "delay: {uniform: {min: 0s, max: 1s}, per: "+per+"}")
		wait, _ := decide(s, 3, strategy.Message{Position: 5, Device: []byte("phone")})
		if got := fmt.Sprintf("%.6f", wait); got != want {
			t.Errorf("per %s waits %s s, want %s", per, got, want)
		}
	}
}

func TestPerDeviceRoundIsDescribedAndNeedsRounds(t *testing.T) {
	for text, want := range map[string]string{
		`dropout: {chance: 0.2, per: device-round}`: "dropping 20% of the devices, drawn anew in each round",
		`dropout: {chance: t/9, per: device-round}`: "dropping some (drawn for each device in each round)",
		`delay: {fixed: 2s, per: device-round}`:     "after 2s (drawn for each device in each round)",
	} {
		s := load(t, text)
		if got := s.Describe(); !strings.HasSuffix(got, want) || !s.UsesDevices() {
			t.Errorf("%s is described as %q, and uses devices: %v", text, got, s.UsesDevices())
		}
		if err := (strategy.Round{}).Check(s); !errors.Is(err, strategy.ErrNoRound) {
			t.Errorf("%s without a round gives %v", text, err)
		}
		if err := (strategy.Round{Messages: 3}).Check(s); err != nil {
			t.Errorf("%s with a round gives %v", text, err)
		}
	}
}

func TestARatePerDeviceRoundNeedsManualRounds(t *testing.T) {
	s := load(t, `{rate: 5, dropout: {chance: 0.2, per: device-round}}`)
	for _, round := range []strategy.Round{{}, {Messages: 3}} {
		if err := round.Check(s); err == nil || !strings.HasPrefix(err.Error(), "manual: `per: device-round` needs") {
			t.Errorf("%+v gives %v", round, err)
		}
	}
	if err := (strategy.Round{Manual: true}).Check(s); err != nil {
		t.Error(err)
	}
}
