package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"
)

// Parquet has no checksum of its footer. So between the rows and the footer, where Parquet readers do not look,
// sealed files and packs have a compressed copy of the footer and then a checksum block.
const (
	checksumMagic = "gpuwrap1"
	checksumBytes = 6*4 + len(checksumMagic)
	// lengthBytes is the footer's length and Parquet's magic, with which every file ends.
	lengthBytes = 4 + len(parquetMagic)
	// usualTailBytes holds most footers, so that one read is enough.
	usualTailBytes = 16 << 10
)

// checksums is the block as it is stored. The checksums are CRC-32 (IEEE).
type checksums struct {
	Rows      uint32 // of all that precedes the copy
	CopyBytes uint32
	Footer    uint32 // of all that follows this block
	// The value of our key lies here in the footer, so a listing need not parse the rest.
	ValueAt, ValueBytes uint32
	Own                 uint32 // of the fields above
	Magic               [len(checksumMagic)]byte
}

const ownChecksumAt = 5 * 4

var (
	errNotParquet = errors.New("it is cut short, or is not Parquet")
	errBadFooter  = errors.New("its footer is damaged")
)

// writeTail ends a Parquet file whose metadata has one key, with this value.
func writeTail(out *countingWriter, meta *metadata.FileMetaData, value []byte) error {
	var buffer bytes.Buffer
	size, err := meta.WriteTo(&buffer, nil)
	if err != nil {
		return err
	}
	footer := append(binary.LittleEndian.AppendUint32(buffer.Bytes(), uint32(size)), parquetMagic...)
	codec, err := compress.GetCodec(compress.Codecs.Zstd)
	if err != nil {
		return err
	}
	spare := codec.EncodeLevel(nil, footer, 1)
	block, err := binary.Append(nil, binary.LittleEndian, checksums{
		Rows: out.checksum, CopyBytes: uint32(len(spare)), Footer: crc32.ChecksumIEEE(footer),
		ValueAt: uint32(bytes.LastIndex(footer, value)), ValueBytes: uint32(len(value)),
		Magic: [len(checksumMagic)]byte([]byte(checksumMagic)),
	})
	if err != nil {
		return err
	}
	binary.LittleEndian.PutUint32(block[ownChecksumAt:], crc32.ChecksumIEEE(block[:ownChecksumAt]))
	for _, part := range [][]byte{spare, block, footer} {
		_, _ = out.Write(part) // Flush reports a failure
	}
	return out.Flush()
}

// tail is the end of a Parquet file.
type tail struct {
	footer   []byte // to the end of the file
	footerAt int64
	sums     *checksums // nil in a file from before there were any, or one that another program rewrote
}

// readTail checks nothing but the framing.
func readTail(in io.ReaderAt, size int64) (*tail, error) {
	data, err := readRange(in, max(0, size-usualTailBytes), size)
	if err != nil {
		return nil, err
	}
	if len(data) < lengthBytes || !bytes.HasSuffix(data, []byte(parquetMagic)) {
		return nil, errNotParquet
	}
	length := int64(binary.LittleEndian.Uint32(data[len(data)-lengthBytes:])) + int64(lengthBytes)
	if length > min(size, maxTailBytes) {
		return nil, errNotParquet
	}
	wanted := min(size, length+int64(checksumBytes))
	if wanted > int64(len(data)) {
		data, err = readRange(in, size-wanted, size)
		if err != nil {
			return nil, err
		}
	}
	data = data[int64(len(data))-wanted:]
	return &tail{footer: data[wanted-length:], footerAt: size - length, sums: decodeChecksums(data[:wanted-length])},
		nil
}

func readRange(in io.ReaderAt, from, to int64) ([]byte, error) {
	data := make([]byte, to-from)
	count, err := in.ReadAt(data, from)
	switch {
	case count == len(data):
		return data, nil
	case errors.Is(err, io.EOF):
		return nil, errNotParquet
	default:
		return nil, err
	}
}

func decodeChecksums(block []byte) *checksums {
	var sums checksums
	_, err := binary.Decode(block, binary.LittleEndian, &sums)
	if err != nil || string(sums.Magic[:]) != checksumMagic || sums.Own != crc32.ChecksumIEEE(block[:ownChecksumAt]) {
		return nil
	}
	return &sums
}

func (t *tail) footerIsSound() bool { return crc32.ChecksumIEEE(t.footer) == t.sums.Footer }

func (t *tail) copyAt() int64 { return t.footerAt - int64(checksumBytes) - int64(t.sums.CopyBytes) }

// value is that of our key, or nil.
func (t *tail) value() []byte {
	from, to := int64(t.sums.ValueAt), int64(t.sums.ValueAt)+int64(t.sums.ValueBytes)
	if to > int64(len(t.footer)) {
		return nil
	}
	return t.footer[from:to]
}

// restore replaces a damaged footer with its copy.
func (t *tail) restore(in io.ReaderAt) error {
	if t.copyAt() < 0 {
		return errBadFooter
	}
	spare, err := readRange(in, t.copyAt(), t.footerAt-int64(checksumBytes))
	if err != nil {
		return err
	}
	unpacker, err := tailUnpacker()
	if err != nil {
		return err
	}
	t.footer, err = unpacker.DecodeAll(spare, nil)
	if err != nil || !t.footerIsSound() {
		return errBadFooter
	}
	return nil
}

// rejoin gives the whole file, with the footer as the tail now has it.
func (t *tail) rejoin(in io.ReaderAt) *io.SectionReader {
	whole := rejoined{io.NewSectionReader(in, 0, t.footerAt), t.footer}
	return io.NewSectionReader(whole, 0, t.footerAt+int64(len(t.footer)))
}

// withSoundFooter gives a file's bytes as they were written, as far as its footer goes.
func withSoundFooter(in *io.SectionReader) (*io.SectionReader, error) {
	t, err := readTail(in, in.Size())
	if err != nil || t.sums == nil || t.footerIsSound() {
		return in, err
	}
	if err := t.restore(in); err != nil {
		return nil, err
	}
	return t.rejoin(in), nil
}

func (t *tail) checkRows(in io.ReaderAt) error {
	checksum, err := checksumOf(in, 0, t.copyAt())
	if err == nil && checksum != t.sums.Rows {
		return errBadRows
	}
	return err
}

func checksumOf(in io.ReaderAt, offset, size int64) (uint32, error) {
	hash := crc32.NewIEEE()
	buffer := make([]byte, min(max(size, 1), 1<<20))
	_, err := io.CopyBuffer(hash, io.NewSectionReader(in, offset, max(0, size)), buffer)
	return hash.Sum32(), err
}
