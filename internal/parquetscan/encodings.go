package parquetscan

import (
	"encoding/binary"
	"math"
)

// sizeOf is 0 for a type that is not a number.
func sizeOf(physical int) int {
	switch physical {
	case typeInt32, typeFloat:
		return 4
	case typeInt64, typeDouble:
		return 8
	default:
		return 0
	}
}

func fromBits(bits uint64, physical int) float64 {
	switch physical {
	case typeDouble:
		return math.Float64frombits(bits)
	case typeInt64:
		return float64(int64(bits))
	case typeFloat:
		return float64(math.Float32frombits(uint32(bits)))
	default:
		return float64(int32(bits))
	}
}

func readPlain(out []float64, data []byte, physical int) {
	size := sizeOf(physical)
	require(size > 0 && len(data) >= size*len(out), "a page is cut short, or has no numbers")
	switch {
	case physical == typeDouble:
		for i := range out {
			out[i] = math.Float64frombits(binary.LittleEndian.Uint64(data[8*i : 8*i+8]))
		}
	case size == 8:
		for i := range out {
			out[i] = fromBits(binary.LittleEndian.Uint64(data[8*i:]), physical)
		}
	default:
		for i := range out {
			out[i] = fromBits(uint64(binary.LittleEndian.Uint32(data[4*i:])), physical)
		}
	}
}

// readStreams reads BYTE_STREAM_SPLIT: every value's first byte, then every second byte, and so on.
func readStreams(out []float64, data []byte, physical int) {
	size, n := sizeOf(physical), len(out)
	require(size > 0 && len(data) == size*n, "a page has the wrong size")
	quarter := func(first int) (a, b, c, d []byte) {
		return data[first*n:][:n], data[(first+1)*n:][:n], data[(first+2)*n:][:n], data[(first+3)*n:][:n]
	}
	a, b, c, d := quarter(0)
	e, f, g, h := quarter(size - 4) // of a short type, these land in bits that it ignores
	for i := range out {
		out[i] = fromBits(uint64(a[i])|uint64(b[i])<<8|uint64(c[i])<<16|uint64(d[i])<<24|
			uint64(e[i])<<32|uint64(f[i])<<40|uint64(g[i])<<48|uint64(h[i])<<56, physical)
	}
}

// nextRun reads up to so many values of the RLE and bit-packing hybrid. Unless they are packed, one repeats.
func nextRun(c *cursor, width, most int) (length, repeated int, packed []byte) {
	head := c.unsigned()
	require(head > 1 && head < 1<<32, "a run has an impossible length")
	if head&1 == 0 {
		for i, b := range c.take((width + 7) / 8) {
			repeated |= int(b) << (8 * i)
		}
		return min(head>>1, most), repeated, nil
	}
	length = min(head>>1*8, most)
	return length, 0, c.take((length*width + 7) / 8)
}

func readIndexes(out []float64, c *cursor, dictionary []float64) {
	width := int(c.byte())
	require(width <= 32, "a dictionary is too large")
	for len(out) > 0 {
		length, repeated, packed := nextRun(c, width, len(out))
		run := out[:length]
		switch out = out[length:]; {
		case len(packed) == 0:
			fill(run, dictionary[repeated])
		case width == 8:
			for i, index := range packed[:length] {
				run[i] = dictionary[index]
			}
		case width == 16:
			for i := range run {
				run[i] = dictionary[binary.LittleEndian.Uint16(packed[2*i:2*i+2])]
			}
		default:
			for i := range run {
				run[i] = dictionary[bitsAt(packed, i*width)&(1<<width-1)]
			}
		}
	}
}

// bitsAt has at least the 57 bits from a position on, lowest first.
func bitsAt(packed []byte, position int) uint64 {
	from := position >> 3
	if from+8 <= len(packed) {
		return binary.LittleEndian.Uint64(packed[from:]) >> (position & 7)
	}
	var last [8]byte
	copy(last[:], packed[from:])
	return binary.LittleEndian.Uint64(last[:]) >> (position & 7)
}

// readDeltas reads DELTA_BINARY_PACKED.
func readDeltas(out []float64, c *cursor, physical int) {
	block, parts, count, value := c.unsigned(), c.unsigned(), c.unsigned(), int64(c.signed())
	require(count == len(out) && parts > 0 && block <= mostGroupRows && block >= parts && block/parts%8 == 0, "a page's deltas are malformed")
	whole, each := out, block/parts
	for out[0], out = float64(value), out[1:]; len(out) > 0; {
		least := int64(c.signed())
		for _, width := range c.take(parts) {
			if len(out) == 0 {
				break
			}
			// Reading on past the part saves a copy at its end.
			part, packed, width := out[:min(each, len(out))], c.rest(), int(width)
			c.take(each * width / 8)
			mask := uint64(1)<<width - 1
			for i := range part {
				bits := bitsAt(packed, i*width)
				if width > 57 {
					bits = bits&math.MaxUint32 | bitsAt(packed, i*width+32)<<32
				}
				value += least + int64(bits&mask)
				part[i] = float64(value)
			}
			out = out[len(part):]
		}
	}
	if physical == typeInt32 { // its deltas wrap around
		for i, value := range whole {
			whole[i] = float64(int32(int64(value)))
		}
	}
}
