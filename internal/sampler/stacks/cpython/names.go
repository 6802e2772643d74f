package cpython

import (
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/stacks/frame"
)

const (
	maxNames          = 1024
	maxStringLength   = 1024
	maxLineTableBytes = 256 << 10
)

// Names remembers the frames that positions stood for, in any number of processes. Use it from one goroutine.
type Names struct {
	frames map[nameKey]frame.Frame
}

// nameKey has the code object's fields, since another may take its address.
type nameKey struct {
	in *Interpreter
	position
	codeFields
}

type codeFields struct {
	file, name, lines uint64
	firstLine         int
}

func (n *Names) frameAt(m *memory, p *Interpreter, at position) frame.Frame {
	key := nameKey{p, at, p.codeFields(m, at.code)}
	if known, found := n.frames[key]; found || m.err != nil {
		return known
	}
	function, file, line := p.string(m, key.name), p.string(m, key.file), p.line(m, key.codeFields, at.instruction)
	// Had the code been freed meanwhile, other strings could have taken the place of its own.
	if !m.require(p.codeFields(m, at.code) == key.codeFields) {
		return frame.Frame{}
	}
	f := frame.Frame{Function: storable(function), File: storable(frame.ShortPath(file)), Line: line}
	if n.frames == nil || len(n.frames) >= maxNames {
		n.frames = map[nameKey]frame.Frame{}
	}
	n.frames[key] = f
	return f
}

func storable(name string) string { return text.Printable(record.MaskText(name)) }

func (p *Interpreter) codeFields(m *memory, code uint64) codeFields {
	header := m.bytes(code, p.codeSize())
	m.require(header.word(p.objectType) == p.codeType && (p.freeThreaded || isReferenceCount(header.word(0))))
	return codeFields{
		file: header.word(p.codeFile), name: header.word(p.codeName), lines: header.word(p.codeLines),
		firstLine: int(int32(header.uint32(p.codeFirstLine))),
	}
}

// isReferenceCount tells a live object's first word from the pointer that the allocator puts in a freed one.
func isReferenceCount(word uint64) bool { return uint32(word) != 0 && uint16(word>>32) == 0 }

// line is 0 if it cannot be told.
func (p *Interpreter) line(m *memory, code codeFields, instruction int) int {
	header := m.bytes(code.lines, int(max(p.objectType, p.bytesSize)+wordSize))
	if !m.require(header.word(p.objectType) == p.bytesType) {
		return 0
	}
	table := m.bytes(code.lines+p.bytesData, int(min(header.word(p.bytesSize), maxLineTableBytes)))
	switch {
	case instruction == -1: // the frame has not begun
		return code.firstLine
	case instruction < 0:
		return 0
	case p.minor == 10:
		return lineIn310(table, code.firstLine, instruction)
	default:
		return lineIn(table, code.firstLine, instruction)
	}
}

// string gives "?" for an instance of a subclass of str, whose text is kept elsewhere.
func (p *Interpreter) string(m *memory, address uint64) string {
	header := m.bytes(address, int(max(p.objectType, p.stringLength, p.stringState)+wordSize))
	state := header.uint32(p.stringState) >> p.stringKindBit
	width, compact, ascii := uint64(state&7), state&8 != 0, state&16 != 0
	if !m.require(width == 1 || width == 2 || width == 4) || !compact {
		return "?"
	}
	if !m.require(header.word(p.objectType) == p.stringType) {
		return ""
	}
	start := address + p.stringData
	if !ascii {
		start += p.stringWideExtra
	}
	data := m.bytes(start, int(min(header.word(p.stringLength), maxStringLength)*width))
	var decoded strings.Builder
	decoded.Grow(len(data))
	for at := uint64(0); at < uint64(len(data)); at += width {
		switch width {
		case 1:
			decoded.WriteRune(rune(data[at]))
		case 2:
			decoded.WriteRune(rune(data.uint16(at)))
		default:
			decoded.WriteRune(rune(data.uint32(at)))
		}
	}
	return decoded.String()
}
