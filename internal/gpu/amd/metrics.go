package amd

import (
	"encoding/binary"
	"math"
	"os"
	"path/filepath"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// The layouts of gpu_metrics are the structs gpu_metrics_v1_N in amdgpu's kgd_pp_interface.h.
const (
	headerSize    = 4
	joulesPerStep = 1.0 / (1 << 16)
	// Revision 9 names each of its values.
	namedRevision                        = 9
	energyID, cyclesID, firstThrottlerID = 7, 9, 10
)

// throttlers are an MI300's, in the order of their status bits and of their counters, as NVML's reasons:
// an outside signal, power, and the heat of the chip, its regulators and its memory.
var throttlers = [...]uint64{record.ReasonHardwareSlowdown, record.ReasonPowerCap,
	record.ReasonThermal, record.ReasonThermal, record.ReasonThermal}

// offsets has 0 for what a revision lacks. The throttlers' counters follow the count of cycles.
var offsets = map[byte]struct{ energy, status, commonStatus, cycles int }{
	1: {energy: 24},
	2: {energy: 24},
	3: {energy: 24, commonStatus: 112},
	4: {energy: 24, status: 40},
	5: {energy: 88, status: 104},
	6: {energy: 16, cycles: 32},
	7: {energy: 24, cycles: 40},
	8: {energy: 24, cycles: 40},
}

// metrics is what one gpu_metrics file says. Nil is absent.
type metrics struct {
	energy, reasons, cycles *uint64
	// throttled counts the cycles in which each throttler was active.
	throttled [len(throttlers)]*uint64
}

// numberAt is nil beyond the table, and for all ones, which the driver leaves in what it does not fill.
func numberAt(table []byte, offset, size int) *uint64 {
	if offset == 0 || offset+size > len(table) {
		return nil
	}
	var padded [8]byte
	copy(padded[:], table[offset:offset+size])
	number := binary.LittleEndian.Uint64(padded[:])
	if number == math.MaxUint64>>(64-8*size) {
		return nil
	}
	return &number
}

// parseMetrics reads revisions before 4 only on Instinct cards.
// Radeon's have other units, and throttle bits that stick.
func parseMetrics(table []byte, instinct bool) (m metrics) {
	if len(table) < headerSize || table[2] != 1 || table[3] < 4 && !instinct {
		return m
	}
	if table[3] == namedRevision {
		return parseNamedMetrics(table)
	}
	at := offsets[table[3]]
	m.energy, m.cycles = numberAt(table, at.energy, 8), numberAt(table, at.cycles, 4)
	if status := numberAt(table, at.status, 4); status != nil {
		m.reasons = new(reasonsOf(func(throttler int) bool { return *status>>throttler&1 != 0 }))
	}
	if status := numberAt(table, at.commonStatus, 8); status != nil {
		m.reasons = new(commonReasons(*status))
	}
	if m.cycles != nil {
		for i := range m.throttled {
			m.throttled[i] = numberAt(table, at.cycles+4*(i+1), 4)
		}
	}
	return m
}

// parseNamedMetrics reads packed entries: 8 bytes that give an id, a type and a count, and then the values.
func parseNamedMetrics(table []byte) (m metrics) {
	for at := headerSize + 4; at+8 <= len(table); {
		entry := binary.LittleEndian.Uint64(table[at:])
		count, id, kind := int(entry&0x3ff), int(entry>>10&0x3ff), entry>>20&0xf
		if kind > 7 || count == 0 {
			break
		}
		size := 1 << (kind / 2)
		switch number := numberAt(table, at+8, size); {
		case id == energyID:
			m.energy = number
		case id == cyclesID:
			m.cycles = number
		case id >= firstThrottlerID && id < firstThrottlerID+len(throttlers):
			m.throttled[id-firstThrottlerID] = number
		}
		at += 8 + count*size
	}
	return m
}

func reasonsOf(active func(throttler int) bool) (reasons uint64) {
	for i, reason := range throttlers {
		if active(i) {
			reasons |= reason
		}
	}
	return reasons
}

// commonReasons converts the SMU_THROTTLER bits of amdgpu_smu.h.
func commonReasons(status uint64) (reasons uint64) {
	const powerOrCurrent, heat, outsideSignal = 1<<32 - 1, (1<<14 - 1) << 32, 3 << 46
	if status&powerOrCurrent != 0 {
		reasons |= record.ReasonPowerCap
	}
	if status&heat != 0 {
		reasons |= record.ReasonThermal
	}
	if status&outsideSignal != 0 {
		reasons |= record.ReasonHardwareSlowdown
	}
	return reasons
}

// reasonsSince has the throttlers that were active for at least half of the time since an earlier table.
func (m *metrics) reasonsSince(before *metrics) *uint64 {
	if m.cycles == nil || before.cycles == nil || *m.cycles <= *before.cycles {
		return nil
	}
	return new(reasonsOf(func(throttler int) bool {
		now, then := m.throttled[throttler], before.throttled[throttler]
		return now != nil && then != nil && *now > *then && 2*(*now-*then) >= *m.cycles-*before.cycles
	}))
}

func (c card) readMetrics() (metrics, error) {
	table, err := os.ReadFile(filepath.Join(c.dir, "gpu_metrics"))
	return parseMetrics(table, c.instinct), unsupportedIfAbsent(err)
}

func (c card) energy(r *gpu.Reading) error {
	m, err := c.readMetrics()
	if err != nil {
		return err
	}
	if m.energy == nil || *m.energy == 0 { // an MI250's second die gives 0
		return gpu.ErrUnsupported
	}
	r.Total(record.Energy, float64(*m.energy)*joulesPerStep)
	return nil
}

func (c card) throttling() func(*gpu.Reading) error {
	var before metrics
	return func(r *gpu.Reading) error {
		m, err := c.readMetrics()
		if err != nil {
			return err
		}
		reasons := m.reasons
		if reasons == nil {
			reasons = m.reasonsSince(&before)
		}
		before = m
		if reasons != nil {
			r.Level(record.ClockEvents, float64(*reasons))
		} else if m.cycles == nil {
			return gpu.ErrUnsupported
		}
		return nil
	}
}
