package store

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"slices"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// noLimit reads a journal to its end.
const noLimit = math.MaxInt64

// Footer is what a file says about itself. A sealed file stores it; a journal's is worked out by reading it.
type Footer struct {
	record.Facts
	Segment
	Totals  record.Totals `json:"totals"`
	Streams []StreamPart  `json:"streams,omitempty"`
}

// journalContents is the outcome of reading a journal.
type journalContents struct {
	Footer
	header     *journalHeader
	wholeBytes int64 // where the last good frame ends
	damage     error // why reading stopped before the end, if it did
}

// readError is damage that is only a failed read, and so no reason to take less than the journal holds.
func (c *journalContents) readError() error {
	if _, unreadable := errors.AsType[*os.PathError](c.damage); unreadable {
		return c.damage
	}
	return nil
}

// errTorn is a last frame that is cut short, which is also how a write in progress looks.
var errTorn = errors.New("its last entry is cut short")

func newerFormat(version int) error {
	return fmt.Errorf("it has format %d and this release reads up to %d; upgrade gpuwrap", version,
		record.FormatVersion)
}

// readJournal reads ticks with a seq below limit, and hands each to visit, which may be nil.
// Whatever precedes damage is kept. It fails only if not even the facts can be read, or if visit does.
func readJournal(
	file io.ReaderAt, size, limit int64, visit func(*record.Facts, *record.Tick) error,
) (*journalContents, error) {
	frames := &frameReader{in: bufio.NewReaderSize(io.NewSectionReader(file, 0, size), 64<<10)}
	header, err := frames.header()
	if err != nil {
		return nil, err
	}
	contents := &journalContents{header: header}
	contents.Segment, contents.Totals.NextSeq = header.Segment, header.FirstSeq
	decoder := newTickDecoder(header)
	var tick record.Tick
	for contents.damage == nil {
		contents.wholeBytes = frames.offset
		frameType, payload, err := frames.next()
		switch {
		case err != nil:
			contents.damage = err
		case frameType == frameFacts:
			decoder.dropStreamRows()
			contents.damage = contents.takeFacts(payload)
		case frameType == frameStream:
			contents.damage = decoder.takeStreamRow(payload)
		case frameType == frameTick:
			contents.damage = decoder.decode(payload, len(contents.GPUs), &tick)
			if contents.damage != nil {
				break
			}
			if tick.Seq >= limit || tick.Seq < contents.Totals.NextSeq {
				break
			}
			contents.Totals.AddTick(&tick)
			contents.countStreamRows(&tick)
			if visit != nil {
				if err := visit(&contents.Facts, &tick); err != nil {
					return nil, err
				}
			}
		}
	}
	if errors.Is(contents.damage, io.EOF) {
		contents.damage = nil
	} else {
		contents.damage = fmt.Errorf("%w (at byte %d)", contents.damage, contents.wholeBytes)
	}
	if contents.RecordingID == "" {
		return nil, errors.Join(errors.New("the journal ends before its header is complete"), contents.damage)
	}
	return contents, nil
}

func (c *journalContents) takeFacts(payload []byte) error {
	var facts record.Facts
	if json.Unmarshal(payload, &facts) != nil || len(facts.GPUs) < len(c.GPUs) {
		return errors.New("malformed facts")
	}
	facts.Upgrade()
	c.Facts = facts
	return nil
}

type frameReader struct {
	in     *bufio.Reader
	offset int64
	body   []byte
}

func (r *frameReader) header() (*journalHeader, error) {
	line, err := r.in.ReadSlice('\n')
	digits, isJournal := bytes.CutPrefix(bytes.TrimSuffix(line, []byte("\n")), []byte(journalMagic))
	version, versionErr := strconv.Atoi(string(digits))
	switch {
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull):
		return nil, err
	case err != nil || !isJournal || versionErr != nil:
		return nil, errors.New("it is not a gpuwrap journal")
	case version > record.FormatVersion:
		return nil, newerFormat(version)
	}
	r.offset = int64(len(line))
	var header journalHeader
	frameType, payload, err := r.next()
	if err != nil || frameType != frameHeader || json.Unmarshal(payload, &header) != nil ||
		len(header.Metrics) > maxStoredMetric {
		return nil, errors.New("the journal's header is damaged")
	}
	return &header, nil
}

// next returns io.EOF at a clean end. The payload is valid until the next call.
func (r *frameReader) next() (frameType byte, payload []byte, err error) {
	var head [frameHeadBytes]byte
	if _, err := io.ReadFull(r.in, head[:]); errors.Is(err, io.ErrUnexpectedEOF) {
		return 0, nil, errTorn
	} else if err != nil {
		return 0, nil, err
	}
	length := int(binary.LittleEndian.Uint32(head[:]))
	if length == 0 || length > maxFrameBytes {
		return 0, nil, errors.New("an entry has an impossible length")
	}
	r.body = slices.Grow(r.body[:0], length)[:length]
	if _, err := io.ReadFull(r.in, r.body); errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return 0, nil, errTorn
	} else if err != nil {
		return 0, nil, err
	}
	if crc32.ChecksumIEEE(r.body) != binary.LittleEndian.Uint32(head[4:]) {
		return 0, nil, errors.New("an entry fails its checksum")
	}
	r.offset += int64(frameHeadBytes + length)
	return r.body[0], r.body[1:], nil
}
