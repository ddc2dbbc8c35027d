package report

import (
	"strconv"
	"time"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/phones/meter"
)

// Samples returns a table with a row for each sample, for a CSV file. A missing value is an empty cell.
func Samples(recordings []meter.Recording) dashboards.Table {
	table := dashboards.Table{Head: []string{
		"phone", "grade", "kind", "simulated", "time", "stage", "round", "supply",
		"seconds", "raw_current", "current_ma", "voltage_mv", "counter_uah", "battery_celsius", "cpu_percent", "pss_kib",
		"wifi_received", "wifi_sent", "adb_bytes", "app_received", "app_sent", "thermal_status", "skin_celsius",
	}}
	for _, r := range recordings {
		for _, s := range r.Samples {
			at := r.Started.Add(time.Duration(s.Seconds * float64(time.Second))).UTC().Format("2006-01-02T15:04:05.000Z")
			row := []string{
				r.Phone, r.Grade, r.Kind, strconv.FormatBool(r.Simulated),
				at, string(s.Stage), strconv.Itoa(s.Round), string(s.Supply),
			}
			for _, v := range []meter.Value{
				meter.Value(s.Seconds), s.Raw, s.Milliamps, s.Millivolts, s.Counter, s.Celsius, s.CPU, s.PSS,
				s.WiFiReceived, s.WiFiSent, s.ADB, s.AppReceived, s.AppSent, s.Thermal, s.Skin,
			} {
				cell := ""
				if v.Known() {
					cell = strconv.FormatFloat(float64(v), 'g', 10, 64)
				}
				row = append(row, cell)
			}
			table.Rows = append(table.Rows, row)
		}
	}
	return table
}
