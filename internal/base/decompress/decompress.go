// Package decompress reads a user's file whether or not it is compressed, with a limit on how far it expands.
package decompress

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// Data may expand to alwaysAllowed bytes, and beyond that to highestRatio times its size. Real logs shrink
// 5 to 50 times, and one repeated line over 250 times.
const (
	alwaysAllowed = 128 << 20
	highestRatio  = 200
	// lineBytes is added for each line, since short lines take more time to read than their bytes suggest.
	lineBytes   = 32
	bufferBytes = 32 << 10
)

// ErrTooLarge is from a read past the limit.
var ErrTooLarge = errors.New("it expands past the limit of 128 MiB and 200 times its compressed size " +
	"(each line counts as 32 bytes more). " +
	"If it really is that regular, unpack it first, or pipe it in with zcat")

// Reader goes by the first bytes, whatever the file is called. It knows gzip, zstd and bzip2.
func Reader(raw io.Reader) (*bufio.Reader, error) { return ReaderWithin(raw, highestRatio) }

// ReaderWithin is Reader with another limit on the ratio.
func ReaderWithin(raw io.Reader, ratio int64) (*bufio.Reader, error) {
	packed := &counter{in: raw}
	in := bufio.NewReaderSize(packed, bufferBytes)
	head, _ := in.Peek(4)
	var plain io.Reader
	var err error
	switch magic := string(head); {
	case strings.HasPrefix(magic, "\x1f\x8b"):
		plain, err = gzip.NewReader(in)
	case magic == "\x28\xb5\x2f\xfd":
		plain, err = zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(64<<20))
	case strings.HasPrefix(magic, "BZh"):
		plain = bzip2.NewReader(in)
	case magic == "PK\x03\x04", magic == "\xd0\xcf\x11\xe0":
		return nil, errors.New("it is a zip archive or a workbook; unpack it, or save the sheet as CSV")
	case magic == "\xfd7zX":
		return nil, errors.New("it is compressed with xz; pipe it in with xzcat, and give - for the file")
	}
	if err != nil {
		return nil, err
	} else if plain != nil {
		in = bufio.NewReaderSize(&limited{counter{in: plain}, packed, ratio}, bufferBytes)
	}
	if head, _ := in.Peek(262); strings.HasSuffix(string(head), "\x00ustar") {
		return nil, errors.New("it is a tar archive; unpack it first")
	}
	return in, nil
}

// counter repeats its error, which a Peek would otherwise use up.
type counter struct {
	in    io.Reader
	bytes int64
	err   error
}

func (c *counter) Read(p []byte) (n int, err error) {
	if c.err == nil {
		n, c.err = c.in.Read(p)
		c.bytes += int64(n)
	}
	return n, c.err
}

type limited struct {
	plain  counter
	packed *counter
	ratio  int64
}

func (l *limited) Read(p []byte) (int, error) {
	if l.plain.bytes > max(alwaysAllowed, l.ratio*l.packed.bytes) {
		return 0, ErrTooLarge
	}
	n, err := l.plain.Read(p)
	l.plain.bytes += int64(lineBytes * max(bytes.Count(p[:n], []byte("\n")), bytes.Count(p[:n], []byte("\r"))))
	return n, err
}
