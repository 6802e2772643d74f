package cupti

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"runtime"
)

const (
	// Arm's code finds addresses by 4 KiB page, so it keeps its place in one.
	codePage = 4 << 10
	// largestPage is Arm's.
	largestPage = 64 << 10
)

var processors = map[string]struct {
	machine  elf.Machine
	absolute uint32 // the relocation that stores a symbol's address
}{
	"amd64": {elf.EM_X86_64, uint32(elf.R_X86_64_64)},
	"arm64": {elf.EM_AARCH64, uint32(elf.R_AARCH64_ABS64)},
}

// file is a shared object in the making.
type file []byte

// add appends a value of a fixed size, and returns its offset.
func add[T any](f *file, value T) (offset uint64) {
	f.padTo(uint64(len(*f)+7) &^ 7)
	offset = uint64(len(*f))
	*f, _ = binary.Append(*f, binary.LittleEndian, value) // it fails only for a type with no fixed size
	return offset
}

func (f *file) padTo(size uint64) { *f = append(*f, make([]byte, size-uint64(len(*f)))...) }

// link makes a shared object that exports InitializeInjection. The go command cannot build one beside a program,
// and a compute node may have no compiler.
//
// It has two segments: the loader's tables with the code, and the state with the dynamic section.
func (i image) link() ([]byte, error) {
	processor, known := processors[runtime.GOARCH]
	if !known {
		return nil, fmt.Errorf("there is no library for %s processors", runtime.GOARCH)
	}
	codeAt := codePage + i.address%codePage
	entry := codeAt + i.entry - i.address
	stateAt, stateOffset := entry+stateDistance, entry+largestPage

	var f file
	f.padTo(codeAt)
	f = append(f, i.code...)
	dynamic := i.addTables(&f, entry, processor.absolute)
	codeEnd := uint64(len(f))
	f.padTo(stateOffset)
	f = append(f, i.state...)
	dynamicOffset := add(&f, dynamic)

	segment := func(kind elf.ProgType, flags elf.ProgFlag, offset, address, size, align uint64) elf.Prog64 {
		return elf.Prog64{
			Type: uint32(kind), Flags: uint32(elf.PF_R | flags), Off: offset, Vaddr: address, Paddr: address,
			Filesz: size, Memsz: size, Align: align,
		}
	}
	end := uint64(len(f))
	segments := []elf.Prog64{
		segment(elf.PT_LOAD, elf.PF_X, 0, 0, codeEnd, largestPage),
		segment(elf.PT_LOAD, elf.PF_W, stateOffset, stateAt, end-stateOffset, largestPage),
		segment(elf.PT_DYNAMIC, elf.PF_W, dynamicOffset, stateAt+dynamicOffset-stateOffset, end-dynamicOffset, 8),
		segment(elf.PT_GNU_STACK, elf.PF_W, 0, 0, 0, 16), // or the job's stacks would become executable
	}
	headerSize := binary.Size(elf.Header64{})
	var head file
	add(&head, elf.Header64{
		Ident: [elf.EI_NIDENT]byte{
			0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT),
		},
		Type: uint16(elf.ET_DYN), Machine: uint16(processor.machine), Version: uint32(elf.EV_CURRENT),
		Phoff: uint64(headerSize), Ehsize: uint16(headerSize),
		Phentsize: uint16(binary.Size(elf.Prog64{})), Phnum: uint16(len(segments)),
	})
	add(&head, segments)
	copy(f, head)
	return f, nil
}

// addTables adds the symbols and the relocations that fill in the imports. It returns the dynamic section.
func (i image) addTables(f *file, entry uint64, absolute uint32) (dynamic []elf.Dyn64) {
	names := []byte{0}
	name := func(text string) uint32 {
		names = append(append(names, text...), 0)
		return uint32(len(names) - len(text) - 1)
	}
	tag := func(tag elf.DynTag, value uint64) { dynamic = append(dynamic, elf.Dyn64{Tag: int64(tag), Val: value}) }
	for _, library := range []string{"libdl.so.2", "libpthread.so.0", "libc.so.6"} {
		tag(elf.DT_NEEDED, uint64(name(library)))
	}
	function := elf.ST_INFO(elf.STB_GLOBAL, elf.STT_FUNC)
	symbols := []elf.Sym64{{}, {Name: name("InitializeInjection"), Info: function, Shndx: 1, Value: entry}}
	var relocations []elf.Rela64
	for slot, imported := range i.imports {
		relocations = append(relocations, elf.Rela64{
			Off:  entry + stateDistance + i.importsOffset + 8*uint64(slot),
			Info: elf.R_INFO(uint32(len(symbols)), absolute),
		})
		symbols = append(symbols, elf.Sym64{Name: name(imported), Info: function})
	}
	// One bucket, which holds the one export.
	hash := append([]uint32{1, uint32(len(symbols)), 1}, make([]uint32, len(symbols))...)

	tag(elf.DT_HASH, add(f, hash))
	tag(elf.DT_SYMTAB, add(f, symbols))
	tag(elf.DT_SYMENT, elf.Sym64Size)
	tag(elf.DT_STRTAB, add(f, names))
	tag(elf.DT_STRSZ, uint64(len(names)))
	tag(elf.DT_RELA, add(f, relocations))
	tag(elf.DT_RELASZ, uint64(binary.Size(relocations)))
	tag(elf.DT_RELAENT, uint64(binary.Size(elf.Rela64{})))
	tag(elf.DT_FLAGS_1, uint64(elf.DF_1_NODELETE)) // its thread outlives a dlclose
	tag(elf.DT_NULL, 0)
	return dynamic
}
