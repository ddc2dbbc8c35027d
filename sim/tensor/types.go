package tensor

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

// A Type is the type of a tensor's values, by its name in the format.
type Type string

// The types. Unsigned ones are missing because an update is a difference, which may be negative.
const (
	F64  Type = "F64"
	F32  Type = "F32"
	F16  Type = "F16"
	BF16 Type = "BF16"
	I64  Type = "I64"
	I32  Type = "I32"
	I16  Type = "I16"
	I8   Type = "I8"
)

const typeNames = "F64, F32, F16, BF16, I64, I32, I16 and I8"

var littleEndian = binary.LittleEndian

// size returns the bytes of one value, or zero for an unknown type.
func (t Type) size() int {
	switch t {
	case F64, I64:
		return 8
	case F32, I32:
		return 4
	case F16, BF16, I16:
		return 2
	case I8:
		return 1
	}
	return 0
}

// IsFloat reports whether values have fractions.
func (t Type) IsFloat() bool { return t.exponents() != 0 }

// exponents returns the exponent bits of all values in a 64-bit word.
func (t Type) exponents() uint64 {
	switch t {
	case F64:
		return 0x7ff0_0000_0000_0000
	case F32:
		return 0x7f80_0000_7f80_0000
	case F16:
		return 0x7c00_7c00_7c00_7c00
	case BF16:
		return 0x7f80_7f80_7f80_7f80
	}
	return 0
}

// finite reports whether no value in data is NaN or infinite, which is when no exponent is all ones.
// Adding one to such an exponent carries into the sign's bit, so a whole word of values is tested at once.
func (t Type) finite(data []byte) bool {
	mask := t.exponents()
	ones := mask &^ (mask << 1)
	var carries uint64
	for ; len(data) >= 32; data = data[32:] {
		carries |= (littleEndian.Uint64(data)&mask + ones) | (littleEndian.Uint64(data[8:])&mask + ones) |
			(littleEndian.Uint64(data[16:])&mask + ones) | (littleEndian.Uint64(data[24:])&mask + ones)
	}
	for len(data) > 0 {
		var word [8]byte
		data = data[copy(word[:], data):]
		carries |= littleEndian.Uint64(word[:])&mask + ones
	}
	return carries&^mask == 0
}

// at returns value i of data.
func (t Type) at(data []byte, i int) float64 {
	switch t {
	case F32:
		return float64(math.Float32frombits(littleEndian.Uint32(data[4*i:])))
	case F64:
		return math.Float64frombits(littleEndian.Uint64(data[8*i:]))
	case F16:
		return float64(float16.Frombits(littleEndian.Uint16(data[2*i:])).Float32())
	case BF16:
		return float64(math.Float32frombits(uint32(littleEndian.Uint16(data[2*i:])) << 16))
	case I64:
		return float64(int64(littleEndian.Uint64(data[8*i:])))
	case I32:
		return float64(int32(littleEndian.Uint32(data[4*i:])))
	case I16:
		return float64(int16(littleEndian.Uint16(data[2*i:])))
	default:
		return float64(int8(data[i]))
	}
}

// put sets value i of data to the nearest finite value of the type.
func (t Type) put(data []byte, i int, value float64) {
	within := func(limit float64) float64 { return min(max(value, -limit), limit) }
	switch t {
	case F32:
		littleEndian.PutUint32(data[4*i:], math.Float32bits(Saturate(value)))
	case F64:
		littleEndian.PutUint64(data[8*i:], math.Float64bits(within(math.MaxFloat64)))
	case F16:
		littleEndian.PutUint16(data[2*i:], float16.Fromfloat32(float32(within(65504))).Bits())
	case BF16:
		bits := math.Float32bits(float32(within(0x1.fep127)))
		littleEndian.PutUint16(data[2*i:], uint16((bits+0x7fff+bits>>16&1)>>16)) // A tie rounds to even.
	case I64:
		littleEndian.PutUint64(data[8*i:], uint64(int64(math.Round(within(1<<63-1024)))))
	case I32:
		littleEndian.PutUint32(data[4*i:], uint32(int32(math.Round(within(math.MaxInt32)))))
	case I16:
		littleEndian.PutUint16(data[2*i:], uint16(int16(math.Round(within(math.MaxInt16)))))
	default:
		data[i] = byte(int8(math.Round(within(math.MaxInt8))))
	}
}

// Saturate rounds to the nearest finite float32. Finite numbers can add up to more than that type holds.
func Saturate(value float64) float32 {
	if math.Abs(value) > math.MaxFloat32 {
		value = math.Copysign(math.MaxFloat32, value)
	}
	return float32(value)
}

// addTo adds each value of data, times weight, to its sum.
func (t Type) addTo(sums []float64, data []byte, weight float64) {
	if t == F32 { // Nearly all values have this type, so it has a loop without a switch or bounds checks.
		value := func(b []byte) float64 { return float64(math.Float32frombits(littleEndian.Uint32(b))) }
		for ; len(sums) >= 4 && len(data) >= 16; sums, data = sums[4:], data[16:] {
			sums[0] += weight * value(data)
			sums[1] += weight * value(data[4:])
			sums[2] += weight * value(data[8:])
			sums[3] += weight * value(data[12:])
		}
	}
	for i := range sums {
		sums[i] += weight * t.at(data, i)
	}
}

// move adds each step to its value in data.
func (t Type) move(data []byte, steps []float64) {
	if t == F32 {
		for i, step := range steps {
			value := data[4*i:][:4]
			littleEndian.PutUint32(value, math.Float32bits(Saturate(float64(math.Float32frombits(littleEndian.Uint32(value)))+step)))
		}
		return
	}
	for i, step := range steps {
		if step != 0 { // A large whole number would not survive the way through a float64.
			t.put(data, i, t.at(data, i)+step)
		}
	}
}
