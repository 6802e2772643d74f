package cpython

import "slices"

// layout has the offsets of the fields that are read, in a 64-bit build. Each is named for its struct.
type layout struct {
	runtimeInterpreters                 uint64
	interpreterNext, interpreterThreads uint64
	threadNext, threadFrame             uint64
	// In 3.11 and 3.12, threadFrame leads to a C frame, which has the Python frame.
	hasCFrame   bool
	cFrameFrame uint64

	framePrevious, frameCode, frameInstruction, frameOwner uint64

	objectType                                                 uint64
	codeFile, codeName, codeFirstLine, codeLines, codeBytecode uint64
	bytesSize, bytesData                                       uint64
	stringLength, stringState, stringData                      uint64
	// stringKindBit is where the state's kind begins, and stringWideExtra what precedes text that is not ASCII.
	stringKindBit, stringWideExtra uint64
	freeThreaded                   bool
}

// fixedLayouts are those of the versions that do not publish theirs, by minor version.
var fixedLayouts = map[int]layout{
	10: {
		runtimeInterpreters: 32, interpreterNext: 0, interpreterThreads: 8, threadNext: 8, threadFrame: 24,
		framePrevious: 24, frameCode: 32, frameInstruction: 96,
		objectType: 8, codeFile: 104, codeName: 112, codeFirstLine: 40, codeLines: 120, bytesSize: 16, bytesData: 32,
		stringLength: 16, stringState: 32, stringData: 48, stringKindBit: 2, stringWideExtra: 24,
	},
	11: {
		runtimeInterpreters: 40, interpreterNext: 0, interpreterThreads: 16, threadNext: 8, threadFrame: 56,
		hasCFrame: true, cFrameFrame: 8, framePrevious: 48, frameCode: 32, frameInstruction: 56, frameOwner: 69,
		objectType: 8, codeFile: 112, codeName: 128, codeFirstLine: 72, codeLines: 136, codeBytecode: 184,
		bytesSize: 16, bytesData: 32,
		stringLength: 16, stringState: 32, stringData: 48, stringKindBit: 2, stringWideExtra: 24,
	},
	12: {
		runtimeInterpreters: 40, interpreterNext: 0, interpreterThreads: 72, threadNext: 8, threadFrame: 56,
		hasCFrame: true, cFrameFrame: 0, framePrevious: 8, frameCode: 0, frameInstruction: 56, frameOwner: 70,
		objectType: 8, codeFile: 112, codeName: 128, codeFirstLine: 68, codeLines: 136, codeBytecode: 192,
		bytesSize: 16, bytesData: 32,
		stringLength: 16, stringState: 32, stringData: 40, stringKindBit: 2, stringWideExtra: 16,
	},
}

// From 3.13, _PyRuntime begins with _Py_DebugOffsets. These are where that has each struct's offsets.
var publishedSections = map[int]struct{ thread, frame, code, object, bytes, text uint64 }{
	13: {thread: 168, frame: 232, code: 280, object: 360, bytes: 520, text: 544},
	14: {thread: 192, frame: 256, code: 320, object: 408, bytes: 600, text: 624},
}

const (
	publishedCookie = "xdebugpy"
	publishedBytes  = 648
	// maxObjectOffset bounds the size of what is read of an object.
	maxObjectOffset = 512
)

func layoutOf(m *memory, runtime uint64, minor int) (l layout, known bool) {
	at, published := publishedSections[minor]
	if !published {
		l, known = fixedLayouts[minor]
		return l, known
	}
	table := m.bytes(runtime, publishedBytes)
	l = layout{
		freeThreaded: table.word(16) != 0, runtimeInterpreters: table.word(40),
		interpreterNext: table.word(64), interpreterThreads: table.word(72),
		threadNext: table.word(at.thread), threadFrame: table.word(at.thread + 16),
		framePrevious: table.word(at.frame), frameCode: table.word(at.frame + 8),
		frameInstruction: table.word(at.frame + 16), frameOwner: table.word(at.frame + 32),
		codeFile: table.word(at.code), codeName: table.word(at.code + 16), codeLines: table.word(at.code + 24),
		codeFirstLine: table.word(at.code + 32), codeBytecode: table.word(at.code + 64),
		objectType: table.word(at.object), bytesSize: table.word(at.bytes), bytesData: table.word(at.bytes + 8),
		stringState: table.word(at.text), stringLength: table.word(at.text + 8), stringData: table.word(at.text + 16),
		stringKindBit: 2, stringWideExtra: 16,
	}
	if l.freeThreaded && minor >= 14 {
		l.stringKindBit = 8
	}
	largest := slices.Max([]uint64{
		l.framePrevious, l.frameCode, l.frameInstruction, l.frameOwner, l.objectType, l.codeFile, l.codeName,
		l.codeLines, l.codeFirstLine, l.bytesSize, l.stringState, l.stringLength,
	})
	return l, string(table[:len(publishedCookie)]) == publishedCookie && largest < maxObjectOffset
}

// frameSize ends before the frame's local variables.
func (l *layout) frameSize() int {
	return int(max(l.framePrevious+wordSize, l.frameCode+wordSize, l.frameInstruction+wordSize, l.frameOwner+1))
}

func (l *layout) codeSize() int {
	return int(max(l.objectType, l.codeFile, l.codeName, l.codeLines, l.codeFirstLine) + wordSize)
}
