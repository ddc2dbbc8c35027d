package fleet_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/agenda"
	"github.com/simdc/deviceflow/sim/fleet"
)

func gradesOf(sizes ...int) (grades []*fleet.Grade) {
	first := 0
	for _, n := range sizes {
		grades = append(grades, &fleet.Grade{Dataset: "d", Data: digits{}, First: first, Devices: n})
		first += n
	}
	return grades
}

// timesSelected counts how often each device is selected in 500 rounds, at the end of each of which all are idle.
func timesSelected(grades []*fleet.Grade, choose func(*fleet.Selector) []fleet.Selection) []int {
	last := grades[len(grades)-1]
	times := make([]int, last.First+last.Devices)
	s := fleet.NewSelector(fleet.SelectorOptions{Grades: grades})
	for round := 1; round <= 500; round++ {
		s.BeginRound(round)
		for _, device := range choose(s) {
			times[grades[device.Grade].First+int(device.Device)]++
			s.Release(device, round)
		}
	}
	return times
}

func TestASampleTakesAShareOfEachGrade(t *testing.T) {
	times := timesSelected(gradesOf(100, 2), func(s *fleet.Selector) []fleet.Selection { return s.Sample(0.2, 0, 0) })
	if slices.Min(times[:100]) < 60 || slices.Max(times[:100]) > 140 || times[100]+times[101] != 500 {
		t.Errorf("in 500 rounds, the devices played %v times", times)
	}
}

func TestADrawFavorsNoDevice(t *testing.T) {
	times := timesSelected(gradesOf(128, 2, 70), func(s *fleet.Selector) []fleet.Selection { return s.Draw(40, 0, 0) })
	if slices.Min(times) < 60 || slices.Max(times) > 140 {
		t.Errorf("in 500 rounds, the devices played %v times", times)
	}
}

func TestOnlyIdleAndOnlineDevicesAreSelected(t *testing.T) {
	// Devices whose ids end in 7 are online only in odd seconds.
	schedule := func(id string, at time.Duration) (bool, time.Duration) {
		if !strings.HasSuffix(id, "7") {
			return true, agenda.Never
		}
		return at/time.Second%2 == 1, at.Truncate(time.Second) + time.Second
	}
	grades := gradesOf(64, 1, 135)
	s := fleet.NewSelector(fleet.SelectorOptions{Grades: grades, Schedule: schedule})
	random := rand.New(rand.NewPCG(1, 2))
	busy := map[fleet.Selection]bool{}
	var working []fleet.Selection
	for round := 1; round < 300; round++ {
		now := time.Duration(round) * 700 * time.Millisecond
		s.BeginRound(round)
		eligible := 0
		for g, grade := range grades {
			for device := range grade.Devices {
				selection := fleet.Selection{Grade: int32(g), Device: int32(device)}
				if online, _ := schedule(selection.ID(grades), now); online && !busy[selection] {
					eligible++
				}
			}
		}
		asked := random.IntN(120)
		selected := s.Draw(asked, now, 0)
		if round%5 == 0 {
			selected, asked = append(selected, s.Sample(1, now, 0)...), eligible
		}
		if len(selected) != min(asked, eligible) {
			t.Fatalf("round %d: asked for %d of %d, and got %d", round, asked, eligible, len(selected))
		}
		for _, device := range selected {
			device.Ready = 0
			if online, _ := schedule(device.ID(grades), now); !online || busy[device] {
				t.Fatalf("round %d selected %v, which is busy or offline", round, device)
			}
			busy[device], working = true, append(working, device)
		}
		working = slices.DeleteFunc(working, func(device fleet.Selection) bool {
			if random.IntN(3) == 0 {
				s.Release(device, round)
				delete(busy, device)
			}
			return !busy[device]
		})
	}
}
