package offload

import (
	"errors"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge/engine"
)

// maxTransfers limits the last row of a table of measurements.
const maxTransfers = 1_000_000

const kbit = engine.Mbit / 1000

// These follow, within 2%, the measurements that Sonmez, Ozgovde and Ersoy made for EdgeCloudSim. The WLAN's are
// tripled, as they are there, to stand for 802.11ac.
var (
	defaultWLAN = []Measurement{
		{1, 264_100 * kbit}, {2, 135_500 * kbit}, {3, 90_910 * kbit}, {6, 66_730 * kbit}, {9, 51_180 * kbit},
		{11, 42_380 * kbit}, {12, 40_570 * kbit}, {15, 37_750 * kbit}, {21, 29_960 * kbit}, {24, 24_380 * kbit},
		{31, 20_710 * kbit}, {36, 17_690 * kbit}, {41, 12_520 * kbit}, {51, 10_140 * kbit}, {61, 6961 * kbit},
		{71, 5867 * kbit}, {81, 5596 * kbit}, {91, 4628 * kbit}, {101, 4502 * kbit},
	}
	defaultWAN = []Measurement{
		{1, 20_700 * kbit}, {2, 12_020 * kbit}, {3, 9888 * kbit}, {4, 8916 * kbit}, {6, 7561 * kbit}, {7, 7262 * kbit},
		{10, 6995 * kbit}, {11, 6653 * kbit}, {15, 4488 * kbit}, {20, 1548 * kbit}, {25, 1311 * kbit},
	}
)

// speeds has the speed of a new transfer, by the number of others that are under way.
type speeds []engine.Bandwidth

// wait returns how long a new transfer takes, and whether the link can carry it. A transfer keeps the speed that it began with.
func (s speeds) wait(others int32, bytes float64) (time.Duration, bool) {
	if int(others) >= len(s) {
		return 0, false
	}
	return s[others].Time(bytes), true
}

// compileThroughput checks the tables of the measured model, and sets the speeds.
func (s *system) compileThroughput() (err error) {
	n := s.Network
	if n.WLAN.Bandwidth > 0 || n.WAN.Bandwidth > 0 {
		return errors.New("the measured model takes its speeds from throughput: leave out the bandwidth of wlan and wan")
	}
	if s.wlanSpeeds, err = interpolate("throughput.wlan", n.Throughput.WLAN, defaultWLAN); err != nil {
		return err
	}
	s.wanSpeeds, err = interpolate("throughput.wan", n.Throughput.WAN, defaultWAN)
	return err
}

// interpolate fills in the numbers of transfers between the rows of a table, or of the fallback if the table is empty.
func interpolate(key string, table, fallback []Measurement) (all speeds, err error) {
	if len(table) == 0 {
		table = fallback
	}
	var last Measurement
	err = engine.CheckEach(key, table, func(row Measurement) error {
		if last.Transfers == 0 && row.Transfers != 1 {
			return fmt.Errorf("the first row must be for 1 transfer, not %d", row.Transfers)
		}
		err := strict.FirstError(
			engine.CheckRange("transfers", row.Transfers, last.Transfers+1, maxTransfers),
			engine.CheckPositive("each", float64(row.Each)),
		)
		if err != nil {
			return err
		}
		step := (row.Each - last.Each) / engine.Bandwidth(row.Transfers-last.Transfers)
		for n := last.Transfers + 1; n <= row.Transfers; n++ {
			all = append(all, row.Each-step*engine.Bandwidth(row.Transfers-n))
		}
		last = row
		return nil
	})
	return all, err
}

// countTransfer notes that a transfer has begun on a hop of a site, or with a sign of -1 that it has ended.
func (w *world) countTransfer(at *site, h hop, sign int32) {
	switch {
	case w.model != measuredModel, h.onMAN(), w.Network.Throughput.UploadsOnly && !h.upward():
	case h.onWAN():
		at.wanTransfers += sign
	default:
		at.wlanTransfers += sign
	}
}
