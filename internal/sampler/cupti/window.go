package cupti

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/ianlancetaylor/demangle"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/kernels"
)

// maxLength is how long after its window began a kernel can have ended. A later time is from another clock.
const maxLength = int64(config.LongestTraceWindow + time.Minute)

// copyNames are by CUPTI's number for the direction.
var copyNames = []string{
	"Memcpy", "Memcpy HtoD", "Memcpy DtoH", "Memcpy HtoA", "Memcpy AtoH", "Memcpy AtoA", "Memcpy AtoD", "Memcpy DtoA",
	"Memcpy DtoD", "Memcpy HtoH", "Memcpy PtoP",
}

// window is what one process sends on one connection. Times are nanoseconds since 1970.
type window struct {
	anchor     clock.Anchor
	began      int64
	offset     int64 // from CUPTI's clock
	rank       int
	incomplete bool
	names      [nameSlots]string
	demangled  map[string]string
	devices    [maxDevices]device
}

// device is one GPU's part of a window. Kernels that were launched before the window are not traced, so the GPU may
// have been busy until the first that is. Its sums start there, and the earliest intervals are kept to find it.
type device struct {
	uuid       string
	earliest   []interval
	sums       *kernels.Window
	unfinished bool
}

type interval struct {
	name       string
	start, end int64
}

// readWindow gives nothing for a window that is cut short or makes no sense.
func readWindow(connection io.Reader, anchor clock.Anchor) Result {
	reader := bufio.NewReaderSize(connection, 64<<10)
	w := &window{anchor: anchor, demangled: map[string]string{}}
	var m message
	padded := make([]byte, maxNameBytes)
	for {
		_, err := io.ReadFull(reader, m.bytes())
		if err != nil || m.textBytes > maxNameBytes {
			return Result{}
		}
		if _, err := io.ReadFull(reader, padded[:(m.textBytes+7)&^7]); err != nil {
			return Result{}
		}
		switch text := padded[:m.textBytes]; m.what {
		case messageStandDown:
			return Result{Event: standDownEvent(m, string(text))}
		case messageEnd:
			return Result{Rows: w.rows(m.end + w.offset)}
		default:
			w.take(m, text)
		}
	}
}

func standDownEvent(m message, subject string) *record.Event {
	cause, known := causes[m.number]
	if !known {
		return nil
	}
	return &record.Event{Cause: cause, Code: int(m.start), Subject: subject}
}

func (w *window) take(m message, text []byte) {
	if m.device >= maxDevices || m.number >= nameSlots {
		return
	}
	switch m.what {
	case messageBegin:
		w.began = w.anchor.Wall.UTC().UnixNano() + m.end - w.anchor.MonotonicUS*int64(time.Microsecond)
		w.offset = w.began - m.start
		rank, err := strconv.Atoi(string(text))
		if err != nil {
			rank = -1
		}
		w.rank = rank
	case messageDevice:
		if len(text) == 16 {
			w.devices[m.device].uuid = fmt.Sprintf("GPU-%x-%x-%x-%x-%x",
				text[:4], text[4:6], text[6:8], text[8:10], text[10:])
		}
	case messageName:
		w.names[m.number] = w.demangle(string(text))
	case messageKernel:
		w.add(m, w.names[m.number])
	case messageCopy:
		if int(m.number) >= len(copyNames) {
			m.number = 0
		}
		w.add(m, copyNames[m.number])
	case messageSet:
		w.add(m, "Memset")
	case messageIncomplete:
		w.incomplete = true
	}
}

// demangle names a kernel as profilers do, so that recorded and imported traces can be compared.
func (w *window) demangle(symbol string) string {
	name, known := w.demangled[symbol]
	if known {
		return name
	}
	const lengthBits = 12 // maxNameBytes
	name = strings.ToValidUTF8(demangle.Filter(symbol, demangle.MaxLength(lengthBits)), "\uFFFD")
	if len(w.demangled) < kernels.MaxNames {
		w.demangled[symbol] = name
	}
	return name
}

func (w *window) add(m message, name string) {
	d := &w.devices[m.device]
	next := interval{name, max(m.start+w.offset, w.began), m.end + w.offset}
	switch {
	case m.start == 0 || m.end < m.start: // CUPTI has no times for it yet
		d.unfinished = true
	case !w.holds(next.end) || next.start > next.end:
	case d.sums != nil:
		d.sums.Add(name, next.start, next.end)
	default:
		d.earliest = append(d.earliest, next)
		if len(d.earliest) == kernels.MaxDisorder {
			d.startSums()
		}
	}
}

func (w *window) holds(at int64) bool { return at >= w.began && at-w.began < maxLength }

func (d *device) startSums() {
	start := d.earliest[0].start
	for _, early := range d.earliest {
		start = min(start, early.start)
	}
	d.sums = kernels.NewWindow(start)
	for _, early := range d.earliest {
		d.sums.Add(early.name, early.start, early.end)
	}
	d.earliest = nil
}

func (w *window) rows(end int64) (rows []record.StreamRow) {
	for number := range w.devices {
		d := &w.devices[number]
		if len(d.earliest) > 0 {
			d.startSums()
		}
		if d.sums == nil {
			continue
		}
		until := end
		// The time after the last finished kernel may not have been idle, so it is left out.
		if d.unfinished || w.incomplete || !w.holds(end) {
			until = 0
		}
		rows = append(rows, d.sums.Rows(kernels.GPU{UUID: d.uuid, Device: number, Rank: w.rank}, until)...)
	}
	return rows
}
