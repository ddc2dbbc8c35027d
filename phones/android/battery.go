package android

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
)

// A Convention is how a source writes the current of a battery that is discharging.
// The empty Convention stands for one that is not known yet.
type Convention string

// The conventions. The kernel asks for the first, and vendors use all four.
const (
	NegativeMicroamps Convention = "-uA"
	PositiveMicroamps Convention = "+uA"
	NegativeMilliamps Convention = "-mA"
	PositiveMilliamps Convention = "+mA"
)

// microampsDrawn has the µA that leave the battery for a raw reading of 1.
var microampsDrawn = map[Convention]Value{NegativeMicroamps: -1, PositiveMicroamps: 1, NegativeMilliamps: -1000, PositiveMilliamps: 1000}

// Drawn turns a raw reading into µA that leave the battery. It is negative while the battery charges.
func (c Convention) Drawn(raw Value) Value {
	if scale, ok := microampsDrawn[c]; ok {
		return raw*scale + 0 // the sum turns -0 into 0
	}
	return Missing()
}

// UnmarshalText reads a convention. The sign is required, since a wrong guess would turn charging into use.
func (c *Convention) UnmarshalText(text []byte) error {
	for known := range microampsDrawn {
		if strings.EqualFold(strings.ReplaceAll(string(text), "µ", "u"), string(known)) {
			*c = known
			return nil
		}
	}
	*c = ""
	if len(text) == 0 {
		return nil
	}
	return fmt.Errorf("expected the sign and unit of a discharging battery's current: -uA, +uA, -mA or +mA, not %q", text)
}

// Calibrate finds the convention from readings of a phone that is awake and unplugged. Such a phone
// discharges, by more than 10 mA and less than 10 A. On a cable neither holds, and nothing can be told.
func Calibrate(raw []Value) Convention {
	raw = slices.DeleteFunc(slices.Clone(raw), func(v Value) bool { return !v.Known() || v == 0 })
	if len(raw) == 0 {
		return ""
	}
	slices.Sort(raw)
	median := raw[len(raw)/2]
	sign, unit := "+", "uA"
	if median < 0 {
		sign = "-"
	}
	if math.Abs(float64(median)) < 10_000 {
		unit = "mA"
	}
	return Convention(sign + unit)
}

// Millivolts converts a voltage that is in µV or mV. The result is missing if no battery of one or two cells has that voltage.
func Millivolts(raw Value) Value {
	if raw > 100_000 {
		raw /= 1000
	}
	if raw >= 2500 && raw <= 9500 {
		return raw
	}
	return Missing()
}

// A Supply is what a phone runs on.
type Supply string

// The supplies. Only on battery does the battery's gauge see what the phone uses.
const (
	OnBattery     Supply = "battery"
	External      Supply = "external"
	UnknownSupply Supply = "unknown"
)

// Battery is the state of a phone's battery.
type Battery struct {
	Supply     Supply
	Percent    Value
	Millivolts Value
	Celsius    Value
	Counter    Value // µAh left
	Current    Value // raw; see [Convention]
}

// statusCharging is the status that Android gives a battery that is charging.
const statusCharging = 2

// ParseBattery reads `dumpsys battery`.
func ParseBattery(text string) Battery {
	// Values that were frozen, such as by `dumpsys battery unplug`, are stale or made up.
	if strings.Contains(text, "UPDATES STOPPED") {
		text = ""
	}
	if _, stock, ok := strings.Cut(text, "Current Battery Service state:"); ok {
		text = stock // a vendor's block may come first, with the same keys in other units
	}
	values := parseKeyValues(text)
	b := Battery{
		Supply:     supply(values, "true", "ac powered", "usb powered", "wireless powered", "dock powered"),
		Percent:    100 * Number(values["level"]) / Number(values["scale"]).Or(100),
		Millivolts: Millivolts(Number(values["voltage"])),
		Celsius:    Number(values["temperature"]) / 10,
		Counter:    Number(values["charge counter"]),
		Current:    Number(values["current now"]),
	}
	if b.Counter == 0 { // The gauge has no counter.
		b.Counter = Missing()
	}
	return b
}

var healthPair = regexp.MustCompile(`([a-z][a-z_ ]*): (-?\d+)`)

// ParseHealth reads `dumpsys batteryproperties`, which old releases have.
func ParseHealth(text string) Battery {
	values := parseKeyValues(healthPair.ReplaceAllString(text, "$1: $2\n"))
	return Battery{
		Supply:     supply(values, "1", "ac", "usb", "wireless"),
		Percent:    Number(values["level"]),
		Millivolts: Millivolts(Number(values["voltage"])),
		Celsius:    Number(values["temp"]) / 10,
		Counter:    Missing(),
		Current:    Number(values["current now"]),
	}
}

// supply finds the supply in a battery's values. plugs are the keys of the kinds of charger, and yes is
// the value that such a key has while the charger is plugged in.
func supply(values map[string]string, yes string, plugs ...string) Supply {
	plugged := slices.ContainsFunc(plugs, func(plug string) bool { return values[plug] == yes })
	switch {
	case plugged || Number(values["status"]) == statusCharging:
		return External
	case values[plugs[0]] == "":
		return UnknownSupply
	default:
		return OnBattery
	}
}

var (
	thermalStatus = regexp.MustCompile(`Thermal Status: (\d)`)
	skinSensor    = regexp.MustCompile(`mValue=(-?[\d.]+), mType=3,`)
)

// ParseThermal reads `dumpsys thermalservice`: the status, from 0 (not throttled) to 6, and the skin's °C.
func ParseThermal(text string) (status, skin Value) {
	if strings.Contains(text, "HAL Ready: false") { // There are no sensors, so the status of 0 means nothing.
		return Missing(), Missing()
	}
	_, current, _ := strings.Cut(text, "Current temperatures from HAL:") // The temperatures before this heading are cached.
	return find(text, thermalStatus), find(current, skinSensor)
}
