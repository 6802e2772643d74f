package text

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

// Unknown stands for a figure that was not measured.
const Unknown = "-"

// Known formats a figure that may be unknown.
func Known(value *float64, format func(float64) string) string {
	if value == nil {
		return Unknown
	}
	return format(*value)
}

// Number keeps about three significant digits, and every whole one.
func Number(value float64) string {
	switch size := math.Abs(value); {
	case size >= 99.95 || size == 0:
		return Thousands(int64(math.Round(value)))
	case size >= 9.995:
		return strconv.FormatFloat(value, 'f', 1, 64)
	case size >= 0.1:
		return strconv.FormatFloat(value, 'f', 2, 64)
	default:
		return strconv.FormatFloat(value, 'f', min(9, 1-int(math.Floor(math.Log10(size)))), 64)
	}
}

// Duration formats seconds in its two largest units.
func Duration(seconds float64) string {
	whole := int64(math.Round(seconds))
	switch {
	case seconds < 0.95:
		return fmt.Sprintf("%.0fms", seconds*1000)
	case seconds < 59.95:
		return fmt.Sprintf("%.1fs", seconds)
	case whole < 3600:
		return twoUnits(whole/60, 'm', whole%60, 's')
	case whole < 86400:
		return twoUnits(whole/3600, 'h', whole%3600/60, 'm')
	default:
		return twoUnits(whole/86400, 'd', whole%86400/3600, 'h')
	}
}

// ShortTime formats seconds that may be as few as a kernel's, to three digits.
func ShortTime(seconds float64) string {
	switch {
	case seconds == 0:
		return "0"
	case seconds < 0.9995e-3:
		return Number(seconds*1e6) + "µs"
	case seconds < 0.9995:
		return Number(seconds*1e3) + "ms"
	default:
		return Number(seconds) + "s"
	}
}

func twoUnits(large int64, largeUnit byte, small int64, smallUnit byte) string {
	return string(append(strconv.AppendInt(make([]byte, 0, 24), large, 10), largeUnit, '0'+byte(small/10),
		'0'+byte(small%10), smallUnit))
}

// Energy formats joules, as kWh once that reads well.
func Energy(joules float64) string {
	switch size := math.Abs(joules); {
	case size < 1000:
		return Number(joules) + " J"
	case size < 360e3:
		return Number(joules/1e3) + " kJ"
	case size < 3.6e9:
		return Number(joules/3.6e6) + " kWh"
	default:
		return Number(joules/3.6e9) + " MWh"
	}
}

// Memory formats MiB.
func Memory(mib float64) string {
	if math.Abs(mib) < 1024 {
		return fmt.Sprintf("%.0f MiB", mib)
	}
	return fmt.Sprintf("%.1f GiB", mib/1024)
}

// Percent formats a value that is already in percent.
func Percent(value float64) string {
	return string(append(strconv.AppendFloat(make([]byte, 0, 24), value, 'f', 0, 64), '%'))
}

// Watts formats power.
func Watts(value float64) string { return Thousands(int64(math.Round(value))) + " W" }

// Hours formats seconds as a number of hours.
func Hours(seconds float64) string { return Number(seconds / 3600) }

// Bytes formats a size.
func Bytes(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	value, units := float64(bytes)/1024, []string{"KiB", "MiB", "GiB", "TiB"}
	for value >= 1024 && len(units) > 1 {
		value, units = value/1024, units[1:]
	}
	return Number(value) + " " + units[0]
}

// Moment formats a date and time in the local zone, which it names.
func Moment(at time.Time) string { return at.Local().Format("2006-01-02 15:04:05 MST") }
