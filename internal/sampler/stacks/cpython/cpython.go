// Package cpython reads the stacks of a running CPython 3.10 to 3.14 from its memory, without stopping it.
// It follows threads, frames and code objects, and no other pointer, so it reads no variable.
package cpython

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/sampler/stacks/frame"
)

const (
	// MaxFrames is how many of a thread's innermost frames are read.
	MaxFrames = 128
	// The rest keep garbage, or a list that loops, from taking long.
	maxInterpreters, maxThreads = 64, 4096
	maxOtherStacks              = 64
	tries                       = 3
	// Frames with this owner or a later one only mark a call from C.
	ownedByInterpreter = 3
)

var (
	// ErrUnsupported is for an interpreter that this package cannot read.
	ErrUnsupported = errors.New("only CPython 3.10 to 3.14 can be read")
	// ErrNotRunning is for one that has not started yet, or has finished.
	ErrNotRunning = errors.New("the interpreter is not running")
)

// Interpreter is CPython in one process. It is of no use once that process calls exec.
type Interpreter struct {
	layout
	from                            io.ReaderAt
	minor                           int
	runtime                         uint64
	codeType, stringType, bytesType uint64
}

// Attach finds the interpreter among a process's Images.
func Attach(from io.ReaderAt, images []uint64) (*Interpreter, error) {
	failure := ErrUnsupported
	for _, image := range images {
		p, err := attach(from, image)
		if err == nil {
			return p, nil
		}
		if errors.Is(err, ErrNotRunning) {
			failure = err
		}
	}
	return nil, failure
}

func attach(from io.ReaderAt, image uint64) (*Interpreter, error) {
	m := &memory{from: from}
	s := loadSymbols(m, image)
	p := &Interpreter{
		from: from, runtime: s.address("_PyRuntime"), minor: minorVersion(s),
		codeType: s.address("PyCode_Type"), stringType: s.address("PyUnicode_Type"),
		bytesType: s.address("PyBytes_Type"),
	}
	var known bool
	p.layout, known = layoutOf(m, p.runtime, p.minor)
	if !known || p.runtime == 0 || m.err != nil {
		return nil, ErrUnsupported
	}
	// A program that has the interpreter linked in may load the library too, and leave it unused.
	if m.word(p.runtime+p.runtimeInterpreters) == 0 {
		return nil, ErrNotRunning
	}
	return p, nil
}

// minorVersion is 0 before 3.10, which has no Py_Version but is the first with PyIter_Send.
func minorVersion(s symbols) int {
	if address := s.address("Py_Version"); address != 0 {
		return int(s.word(address)>>16) - 3<<8
	}
	if s.address("PyIter_Send") != 0 {
		return 10
	}
	return 0
}

// Version is such as 3.12.
func (p *Interpreter) Version() string { return fmt.Sprint("3.", p.minor) }

// MainStack reads the main thread. It is empty while that runs no Python.
func (p *Interpreter) MainStack(names *Names) (stack frame.Stack, err error) {
	for range tries {
		m := &memory{from: p.from}
		threads := p.threads(m)
		if len(threads) == 0 && m.err == nil {
			return nil, ErrNotRunning
		}
		if m.err == nil {
			stack = p.stack(m, threads[0], names)
		}
		if m.err == nil {
			return stack, nil
		}
	}
	return nil, ErrTorn
}

// OtherStacks reads the oldest other threads, and leaves out any that runs no Python or will not keep still.
func (p *Interpreter) OtherStacks(names *Names) (stacks []frame.Stack) {
	threads := p.threads(&memory{from: p.from})
	for _, thread := range threads[min(1, len(threads)):min(1+maxOtherStacks, len(threads))] {
		m := &memory{from: p.from}
		stack := p.stack(m, thread, names)
		if m.err == nil && len(stack) > 0 {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}

// threads lists the main interpreter's, oldest first. Both of CPython's lists have the newest first.
func (p *Interpreter) threads(m *memory) (threads []uint64) {
	interpreters := m.list(m.word(p.runtime+p.runtimeInterpreters), p.interpreterNext, maxInterpreters)
	if len(interpreters) == 0 {
		return nil
	}
	threads = m.list(m.word(interpreters[len(interpreters)-1]+p.interpreterThreads), p.threadNext, maxThreads)
	slices.Reverse(threads)
	return threads
}

func (m *memory) list(head, next uint64, limit int) (items []uint64) {
	for item := head; item != 0 && m.require(len(items) < limit); item = m.word(item + next) {
		items = append(items, item)
	}
	return items
}

// position is a frame's code object, and the number of the instruction that it has reached.
type position struct {
	code        uint64
	instruction int
}

// stack takes all positions first, and names them afterwards, since frames change far sooner than code does.
func (p *Interpreter) stack(m *memory, thread uint64, names *Names) (stack frame.Stack) {
	for _, at := range p.positions(m, thread) {
		f := names.frameAt(m, p, at)
		if f.File != "__init__" { // the interpreter's own frame around a constructor
			stack = append(stack, f)
		}
	}
	return stack
}

func (p *Interpreter) positions(m *memory, thread uint64) (positions []position) {
	address := m.word(thread + p.threadFrame)
	if p.hasCFrame && address != 0 {
		address = m.word(address + p.cFrameFrame)
	}
	var visited []uint64
	for address != 0 && len(positions) < MaxFrames {
		if !m.require(len(visited) < 3*MaxFrames && !slices.Contains(visited, address)) {
			return nil
		}
		visited = append(visited, address)
		header := m.bytes(address, p.frameSize())
		code := header.word(p.frameCode) &^ 3 // 3.14 tags the pointer
		switch {
		case p.minor == 10:
			positions = append(positions, position{code, int(int32(header.uint32(p.frameInstruction)))})
		case header[p.frameOwner] < ownedByInterpreter:
			offset := int64(header.word(p.frameInstruction) - code - p.codeBytecode)
			positions = append(positions, position{code, int(offset / 2)})
		}
		address = header.word(p.framePrevious)
	}
	return positions
}
