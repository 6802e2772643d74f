package share

import (
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// maxProcesses is the longest list that is shared. With more, each recorder asks the driver.
const maxProcesses = 200

// slot is what the members know of one GPU. Nothing in it is locked, since a member may be stopped at any moment.
type slot struct {
	// row is the stamp of the last row. A row may be stored only once its recorder has swapped its own stamp in.
	row atomic.Uint64
	// claim is the stamp of the member that last set out to sample, so that the others need not.
	claim atomic.Uint64
	// listed is the time of processes.
	listed    atomic.Int64
	reading   [1 + readingWords]atomic.Uint64
	processes [1 + listWords]atomic.Uint64
}

var _ [slotBytes - unsafe.Sizeof(slot{})]byte // it must fit

// stamp is a member and a time on the node's monotonic clock, in one word. The zero value is nobody's.
type stamp uint64

const (
	memberBits = 16
	maxStampUS = 1 << (64 - memberBits)
)

func stampOf(by member, monotonicUS int64) stamp { return stamp(monotonicUS)<<memberBits | stamp(by) }

func (s stamp) member() member { return member(s) }

func (s stamp) monotonicUS() int64 { return int64(s >> memberBits) }

// reading is the last row, with totals that run on across members, so that a reader that misses a row loses nothing.
type reading struct {
	row        stamp
	measuredUS int64
	joules     float64
	// counterJ is the card's energy counter at the row's end, or NaN.
	counterJ float64
	values   record.Values
	xid      xid
}

// xid is the last Xid error that blames the card.
type xid struct{ code, monotonicUS int64 }

// processList has no pointers, and neither has reading: both are copied as words.
type processList struct {
	count   int64
	entries [maxProcesses]struct {
		memoryMiB            float64 // NaN if unknown
		pid                  int32
		mpsServer, mpsClient bool
	}
}

const (
	readingWords = unsafe.Sizeof(reading{}) / 8
	listWords    = unsafe.Sizeof(processList{}) / 8
)

func wordsOf[T reading | processList](value *T) []uint64 {
	return unsafe.Slice((*uint64)(unsafe.Pointer(value)), unsafe.Sizeof(*value)/8)
}

// checksum is FNV-1a by words, with the high bits folded down.
func checksum(words []uint64) uint64 {
	sum := uint64(14695981039346656037)
	for _, word := range words {
		sum = (sum ^ word) * 1099511628211
		sum ^= sum >> 32
	}
	return sum
}

func put(shared []atomic.Uint64, words []uint64) {
	for i, word := range words {
		shared[1+i].Store(word)
	}
	shared[0].Store(checksum(words))
}

// get fails on what was never written, or is half written.
func get(shared []atomic.Uint64, words []uint64) bool {
	for i := range words {
		words[i] = shared[1+i].Load()
	}
	return shared[0].Load() == checksum(words)
}

func (s *slot) putReading(r *reading) { put(s.reading[:], wordsOf(r)) }

func (s *slot) getReading(r *reading) bool { return get(s.reading[:], wordsOf(r)) }

func (s *slot) putProcesses(processes []gpu.Process, monotonicUS int64) {
	if len(processes) > maxProcesses {
		return
	}
	list := processList{count: int64(len(processes))}
	for i, process := range processes {
		entry := &list.entries[i]
		entry.pid, entry.mpsServer, entry.mpsClient = int32(process.PID), process.MPSServer, process.MPSClient
		entry.memoryMiB = math.NaN()
		if process.MemoryMiB != nil {
			entry.memoryMiB = *process.MemoryMiB
		}
	}
	put(s.processes[:], wordsOf(&list))
	s.listed.Store(monotonicUS)
}

func (s *slot) getProcesses() (processes []gpu.Process, ok bool) {
	var list processList
	if !get(s.processes[:], wordsOf(&list)) {
		return nil, false
	}
	for _, entry := range list.entries[:list.count] {
		process := gpu.Process{PID: int(entry.pid), MPSServer: entry.mpsServer, MPSClient: entry.mpsClient}
		if !math.IsNaN(entry.memoryMiB) {
			process.MemoryMiB = new(entry.memoryMiB)
		}
		processes = append(processes, process)
	}
	return processes, true
}
