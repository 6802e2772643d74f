package cpython

import (
	"bufio"
	"bytes"
	"io"
	"path"
	"strconv"
	"strings"
)

// Images gives the addresses at which a process has loaded what may be an interpreter, from its /proc/PID/maps.
func Images(maps io.Reader) (addresses []uint64) {
	for lines := bufio.NewScanner(maps); lines.Scan(); {
		if !bytes.Contains(lines.Bytes(), []byte("python")) || !bytes.Contains(lines.Bytes(), []byte(" 00000000 ")) {
			continue
		}
		start, _, _ := strings.Cut(lines.Text(), "-")
		address, err := strconv.ParseUint(start, 16, 64)
		name := path.Base(lines.Text())
		if err == nil && (strings.HasPrefix(name, "python") || strings.HasPrefix(name, "libpython")) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// Sizes, offsets and tags of 64-bit ELF.
const (
	elfMagic                                        = "\x7fELF\x02"
	elfHeaderSize, elfSegmentsAt, elfSegmentCountAt = 64, 32, 56
	segmentSize, segmentAddressAt, segmentLengthAt  = 56, 16, 40
	segmentLoad, segmentDynamic                     = 1, 2
	tagSize, tagStrings, tagSymbols, tagGNUHash     = 16, 5, 6, 0x6ffffef5
	symbolSize, symbolSectionAt, symbolValueAt      = 24, 6, 8

	maxSegments, maxDynamicBytes, maxHashChain = 64, 4096, 256
)

// symbols are an image's dynamic symbols. They are read from memory and not from the file, which may be in a
// container that the reader cannot enter, or replaced since.
type symbols struct {
	*memory
	bias                 uint64
	table, names, hashes uint64
}

func loadSymbols(m *memory, image uint64) symbols {
	s := symbols{memory: m}
	header := m.bytes(image, elfHeaderSize)
	count := uint64(header.uint16(elfSegmentCountAt))
	if !m.require(bytes.HasPrefix(header, []byte(elfMagic)) && count <= maxSegments) {
		return s
	}
	segments := m.bytes(image+header.word(elfSegmentsAt), int(count*segmentSize))
	var dynamic, length uint64
	lowest := ^uint64(0)
	for at := uint64(0); at < count*segmentSize; at += segmentSize {
		switch segments.uint32(at) {
		case segmentLoad:
			lowest = min(lowest, segments.word(at+segmentAddressAt))
		case segmentDynamic:
			dynamic, length = segments.word(at+segmentAddressAt), segments.word(at+segmentLengthAt)
		}
	}
	s.bias = image - lowest
	tags := m.bytes(s.bias+dynamic, int(min(length, maxDynamicBytes)))
	wanted := map[uint64]*uint64{tagSymbols: &s.table, tagStrings: &s.names, tagGNUHash: &s.hashes}
	for at := uint64(0); at+tagSize <= uint64(len(tags)) && tags.word(at) != 0; at += tagSize {
		if field := wanted[tags.word(at)]; field != nil {
			*field = tags.word(at + wordSize)
			if *field < image { // glibc relocates these, and musl does not
				*field += s.bias
			}
		}
	}
	m.require(s.table != 0 && s.names != 0 && s.hashes != 0)
	return s
}

// address is 0 for a symbol that the image does not define.
func (s symbols) address(name string) uint64 {
	hash := uint32(5381)
	for _, c := range []byte(name) {
		hash = hash*33 + uint32(c)
	}
	header := s.bytes(s.hashes, 16)
	bucketCount, firstHashed, filterWords := header.uint32(0), header.uint32(4), header.uint32(8)
	if !s.require(bucketCount > 0) {
		return 0
	}
	buckets := s.hashes + 16 + uint64(filterWords)*wordSize
	chains := buckets + uint64(bucketCount)*4
	first := s.uint32(buckets + uint64(hash%bucketCount)*4)
	for index := first; first != 0 && index-first < maxHashChain && s.err == nil; index++ {
		entry := s.uint32(chains + uint64(index-firstHashed)*4)
		if entry|1 == hash|1 {
			symbol := s.bytes(s.table+uint64(index)*symbolSize, symbolSize)
			found := s.bytes(s.names+uint64(symbol.uint32(0)), len(name)+1)
			if string(found) == name+"\x00" && symbol.uint16(symbolSectionAt) != 0 {
				return s.bias + symbol.word(symbolValueAt)
			}
		}
		if entry&1 != 0 {
			break
		}
	}
	return 0
}
