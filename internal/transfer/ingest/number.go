package ingest

import (
	"bytes"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// decimalMark is what a file has shown its numbers to use. It settles 1,234 and 1.234.
type decimalMark byte

const (
	unknownMark decimalMark = 0
	pointMark   decimalMark = '.'
	commaMark   decimalMark = ','
)

// leadingNumber reads digits with at most one point, as programs print them. Anything odder gives false.
func leadingNumber(cell []byte) (value float64, rest []byte, ok bool) {
	var digits uint64
	at, point := 0, -1
	for ; at < len(cell); at++ {
		if c := cell[at]; isDigit(c) {
			digits = digits*10 + uint64(c-'0')
		} else if c == '.' && point < 0 {
			point = at
		} else {
			break
		}
	}
	if at == 0 || at > 19 || point == 0 {
		return 0, nil, false
	}
	value = float64(digits)
	if point > 0 {
		value /= math.Pow10(at - point - 1)
	}
	if at == len(cell) {
		return value, nil, true
	}
	rest = trim(cell[at:])
	return value, rest, len(rest) == 0 || rest[0] == '%' || isLetter(rest[0]) && rest[0]|0x20 != 'e'
}

var (
	numberAndUnit = regexp.MustCompile(`^([-+]?[.,]?\d(?:[\d.,]|[ '’_]\d{3})*)([eE][-+]?\d+)?\s*(\D*)$`)
	groupedDigits = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}([.,]\d{3})+$`)
	groupSpacing  = strings.NewReplacer(" ", "", "'", "", "’", "", "_", "")
)

// parseNumber reads a number as people write it, and returns the unit after it.
// whole says that the quantity has no use for three decimals, so that 24,576 is in the thousands.
func parseNumber(cell []byte, mark decimalMark, whole bool) (value float64, unit []byte, ok bool) {
	value, unit, ok = leadingNumber(cell)
	if ok && (mark != commaMark || bytes.IndexByte(cell, '.') < 0) {
		return value, unit, true
	}
	if len(cell) == 0 || len(cell) > 64 || isLetter(cell[0]) || cell[0] == '[' || len(cell) == 1 {
		return 0, nil, false
	}
	parts := numberAndUnit.FindSubmatch(cell)
	if parts == nil {
		return 0, nil, false
	}
	digits := groupSpacing.Replace(string(parts[1]))
	if last := strings.LastIndexAny(digits, ".,"); last >= 0 {
		found, integer, fraction := digits[last], digits[:last], digits[last+1:]
		several := strings.IndexByte(integer, found) >= 0
		if (several || !strings.ContainsAny(integer, ".,") && isGrouping(found, mark, whole)) &&
			groupedDigits.MatchString(digits) {
			integer, fraction = digits, ""
		} else if several || strings.ContainsAny(integer, ".,") && !groupedDigits.MatchString(integer) {
			return 0, nil, false
		}
		digits = strings.NewReplacer(".", "", ",", "").Replace(integer) + "." + fraction
	}
	value, err := strconv.ParseFloat(digits+string(parts[2]), 64)
	return value, parts[3], err == nil
}

func isGrouping(found byte, mark decimalMark, whole bool) bool {
	if mark == unknownMark {
		return found == ',' && whole
	}
	return found != byte(mark) && (whole || found == ',')
}

// markOf gives the decimal mark that a cell proves, if it proves one.
func markOf(cell []byte) decimalMark {
	if !bytes.ContainsAny(cell, ".,") {
		return unknownMark
	}
	parts := numberAndUnit.FindSubmatch(cell)
	if parts == nil {
		return unknownMark
	}
	last := bytes.LastIndexAny(parts[1], ".,")
	both := bytes.Contains(parts[1], []byte(".")) && bytes.Contains(parts[1], []byte(","))
	if last < 0 || !both && groupedDigits.Match(parts[1]) {
		return unknownMark
	}
	return decimalMark(parts[1][last])
}

// isNull knows the ways in which tools and spreadsheets say that there is no value.
func isNull(cell []byte) bool {
	if len(cell) == 0 || cell[0] == '[' || cell[0] == '#' || string(cell) == "-" || string(cell) == "N/A" {
		return true
	}
	if len(cell) > len("insufficient permissions") || isDigit(cell[0]) {
		return false
	}
	switch strings.ToLower(string(cell)) {
	case "--", "---", "?", "n/a", "n.a.", "na", "<na>", "nan", "-nan", "null", "nil", "none", "inf", "+inf", "-inf",
		"infinity", "-infinity",
		"err!", "error", "unknown", "unknown error", "not supported", "unsupported", "not available",
		"not found", "no permission",
		"insufficient permissions", "gpu is lost", "gpu requires reset":
		return true
	}
	return false
}

// parseIndex reads 3, 3.0, card3, GPU 3 and cuda:3.
func parseIndex(cell string) (int, bool) {
	cell = strings.ToLower(cell)
	for _, prefix := range []string{"gpu", "card", "cuda", "nvidia", "device"} {
		if rest, found := strings.CutPrefix(cell, prefix); found {
			cell = strings.TrimLeft(rest, " :_-#")
		}
	}
	value, unit, ok := parseNumber([]byte(cell), unknownMark, false)
	return int(value), ok && len(unit) == 0 && value >= 0 && value < 1<<30 && value == math.Trunc(value)
}

func parseHex(digits []byte) (float64, bool) {
	bits, err := strconv.ParseUint(string(digits), 16, 64)
	return float64(bits), err == nil
}
