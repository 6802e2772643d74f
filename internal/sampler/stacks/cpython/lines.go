package cpython

// lineIn310 finds an instruction's line in pairs of bytes: a length of bytecode, and a change of line.
func lineIn310(table []byte, line, instruction int) int {
	const noLine = -128
	for end := 0; len(table) >= 2; table = table[2:] {
		end += int(table[0])
		if change := int(int8(table[1])); change != noLine {
			line += change
		}
		if end > 2*instruction {
			return line
		}
	}
	return 0
}

// The forms of an entry in the table of locations, from 3.11. Those below oneLine stay on the same line.
const (
	oneLine, noColumns, long = 10, 13, 14
	entryStart               = 0x80
)

// lineIn finds an instruction's line in the table of locations.
func lineIn(table []byte, line, instruction int) int {
	end := 0
	for i, first := range table {
		if first&entryStart == 0 {
			continue
		}
		switch form := int(first >> 3 & 15); {
		case form == noColumns || form == long:
			line += signedVarint(table[i+1:])
		case form >= oneLine && form < noColumns:
			line += form - oneLine
		}
		end += int(first&7) + 1
		if end > instruction {
			return line
		}
	}
	return 0
}

// signedVarint has six bits in each byte, lowest first, and the sign in the lowest of all.
func signedVarint(data []byte) int {
	const more, maxBytes = 64, 6
	value := 0
	for i, b := range data[:min(len(data), maxBytes)] {
		value |= int(b&(more-1)) << (6 * i)
		if b&more == 0 {
			break
		}
	}
	if value&1 != 0 {
		return -(value >> 1)
	}
	return value >> 1
}
