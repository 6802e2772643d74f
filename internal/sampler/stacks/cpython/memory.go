package cpython

import (
	"encoding/binary"
	"errors"
	"io"
)

// ErrTorn means that memory was not what it should be. The process runs while it is read, so another try may work.
var ErrTorn = errors.New("the stack changed while it was read")

// memory reads a process. After the first failure, which it keeps, every read gives zeros.
type memory struct {
	from io.ReaderAt
	err  error
}

// require fails the reading unless something holds.
func (m *memory) require(holds bool) bool {
	if !holds && m.err == nil {
		m.err = ErrTorn
	}
	return m.err == nil
}

func (m *memory) bytes(address uint64, size int) block {
	data := make(block, size)
	if m.err == nil {
		read, _ := m.from.ReadAt(data, int64(address))
		if !m.require(read == size) {
			clear(data)
		}
	}
	return data
}

func (m *memory) word(address uint64) uint64 { return m.bytes(address, wordSize).word(0) }

func (m *memory) uint32(address uint64) uint32 { return m.bytes(address, 4).uint32(0) }

const wordSize = 8

// block is a copy of some memory.
type block []byte

func (b block) word(offset uint64) uint64 { return binary.NativeEndian.Uint64(b[offset:]) }

func (b block) uint32(offset uint64) uint32 { return binary.NativeEndian.Uint32(b[offset:]) }

func (b block) uint16(offset uint64) uint16 { return binary.NativeEndian.Uint16(b[offset:]) }
