package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"math"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// A journal is journalMagic, the format version and a newline, then frames:
// length (4 bytes), CRC-32 (4 bytes), then that many bytes, of which the first is the type.
const (
	journalMagic    = "gpuwrap-journal "
	frameHeadBytes  = 8
	maxFrameBytes   = 16 << 20
	frameHeader     = 'H'
	frameFacts      = 'F'
	frameTick       = 'T'
	frameStream     = 'S'
	maxStoredMetric = 1024
)

// Segment places a file within its recording. It holds the ticks from FirstSeq up to the next file's FirstSeq.
type Segment struct {
	Number   int   `json:"segment"`
	FirstSeq int64 `json:"first_seq"`
}

// journalHeader names the metrics and streams, so that a journal stays readable when their tables change.
type journalHeader struct {
	Segment
	Metrics []storedMetric `json:"metrics"`
	Streams []storedStream `json:"streams,omitempty"`
}

func currentHeader(segment Segment) *journalHeader {
	return &journalHeader{segment, currentMetrics(), currentStreams()}
}

type storedMetric struct {
	Name     string `json:"name"`
	Decimals int    `json:"decimals"`
}

func currentMetrics() []storedMetric {
	metrics := make([]storedMetric, record.MetricCount)
	for m := range metrics {
		metrics[m] = storedMetric{record.Metrics[m].Name, record.Metrics[m].Decimals}
	}
	return metrics
}

func beginFrame(out []byte, frameType byte) []byte {
	return append(append(out, make([]byte, frameHeadBytes)...), frameType)
}

func endFrame(frame []byte) []byte {
	body := frame[frameHeadBytes:]
	binary.LittleEndian.PutUint32(frame, uint32(len(body)))
	binary.LittleEndian.PutUint32(frame[4:], crc32.ChecksumIEEE(body))
	return frame
}

func jsonFrame[T journalHeader | record.Facts](frameType byte, value *T) ([]byte, error) {
	payload, err := json.Marshal(value)
	return endFrame(append(beginFrame(nil, frameType), payload...)), err
}

// tickFrame gives a frame for each row of a stream, and then the tick's own, without which they do not count.
func tickFrame(tick *record.Tick) []byte {
	out := make([]byte, 0, 32+96*(len(tick.Rows)+len(tick.Streams)))
	for i := range tick.Streams {
		out = appendStreamFrame(out, &tick.Streams[i])
	}
	start := len(out)
	out = beginFrame(out, frameTick)
	out = binary.AppendVarint(out, tick.Seq)
	out = binary.AppendVarint(out, int64(tick.At))
	out = binary.AppendVarint(out, int64(len(tick.Rows)))
	for i := range tick.Rows {
		out = appendRow(out, &tick.Rows[i])
	}
	if len(tick.Marks) > 0 {
		if marks, err := json.Marshal(tick.Marks); err == nil {
			out = append(out, marks...)
		}
	}
	endFrame(out[start:])
	return out
}

func appendRow(out []byte, row *record.Row) []byte {
	out = binary.AppendVarint(out, int64(row.GPU))
	out = binary.AppendVarint(out, row.Duration.Microseconds())
	out = binary.AppendVarint(out, int64(row.EnergyMethod))
	known := len(out)
	out = append(out, make([]byte, (record.MetricCount+7)/8)...)
	for m := range record.MetricCount {
		if value, ok := row.Values.Get(m); ok {
			out[known+int(m/8)] |= 1 << (m % 8)
			out = binary.AppendVarint(out, int64(math.Round(value*math.Pow10(record.Metrics[m].Decimals))))
		}
	}
	return out
}

var errBadTick = errors.New("malformed tick")

// tickDecoder reads the ticks of one journal.
type tickDecoder struct {
	metrics []decodedMetric
	streams []decodedStream
	pending []record.StreamRow // of the next tick
	rest    []byte
	failed  bool
}

type decodedMetric struct {
	metric record.Metric
	wanted bool // false for one that a later release added
	scale  float64
}

func newTickDecoder(header *journalHeader) *tickDecoder {
	decoder := &tickDecoder{streams: decodeStreams(header.Streams)}
	for _, s := range header.Metrics {
		metric, wanted := record.MetricNamed(s.Name)
		decoder.metrics = append(decoder.metrics, decodedMetric{metric, wanted, math.Pow10(s.Decimals)})
	}
	return decoder
}

// decode reuses tick's rows.
func (d *tickDecoder) decode(payload []byte, gpuCount int, tick *record.Tick) error {
	d.rest, d.failed = payload, false
	*tick = record.Tick{Seq: d.varint(), At: record.Time(d.varint()), Rows: tick.Rows[:0], Streams: d.pending}
	d.pending = nil
	rows := d.varint()
	if d.failed || rows < 0 || rows > int64(gpuCount) {
		return errBadTick
	}
	for range rows {
		row := d.row()
		if d.failed || row.GPU < 0 || row.GPU >= gpuCount || row.Duration < 0 {
			return errBadTick
		}
		tick.Rows = append(tick.Rows, row)
	}
	if len(d.rest) > 0 && json.Unmarshal(d.rest, &tick.Marks) != nil {
		return errBadTick
	}
	record.MaskPhases(tick.Marks) // earlier releases masked less
	return nil
}

func (d *tickDecoder) row() record.Row {
	row := record.Row{
		GPU: int(d.varint()), Duration: time.Duration(d.varint()) * time.Microsecond,
		EnergyMethod: record.EnergyMethod(d.varint()),
	}
	known := d.bytes(int64(len(d.metrics)+7) / 8)
	if d.failed {
		return row
	}
	for i, m := range d.metrics {
		if known[i/8]&(1<<(i%8)) == 0 {
			continue
		}
		if value := d.varint(); m.wanted {
			row.Values.Set(m.metric, float64(value)/m.scale)
		}
	}
	return row
}

func (d *tickDecoder) varint() int64 {
	value, size := binary.Varint(d.rest)
	if size <= 0 {
		d.failed = true
		return 0
	}
	d.rest = d.rest[size:]
	return value
}
