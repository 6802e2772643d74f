package ingest

import (
	"bytes"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// dcgmFields gives each field's names in dcgm-exporter, after DCGM_FI_, and then in dcgmi dmon.
// A field is a rate or a counter by its name: the exporter has typed rates as counters.
var dcgmFields = []struct {
	slot        slot
	long, short string
	unit        string
}{
	{record.GPUUtil, "DEV_GPU_UTIL", "GPUTL", ""},
	{record.MemUtil, "DEV_MEM_COPY_UTIL", "MCUTL", ""},
	{record.EncoderUtil, "DEV_ENC_UTIL", "ECUTL", ""},
	{record.DecoderUtil, "DEV_DEC_UTIL", "DCUTL", ""},
	{record.MemUsed, "DEV_FB_USED", "FBUSD", ""},
	{record.MemTotal, "DEV_FB_TOTAL", "FBTTL", ""},
	{memFree, "DEV_FB_FREE", "FBFRE", ""},
	{memReserved, "DEV_FB_RESERVED", "FBRSV", ""},
	{record.Temp, "DEV_GPU_TEMP", "TMPTR", ""},
	{record.MemTemp, "DEV_MEMORY_TEMP", "MMTMP", ""},
	{record.Power, "DEV_POWER_USAGE", "POWER", ""},
	{record.PowerLimit, "DEV_ENFORCED_POWER_LIMIT DEV_POWER_MGMT_LIMIT", "EPLMT PMLMT", ""},
	{energyCounter, "DEV_TOTAL_ENERGY_CONSUMPTION", "TOTEC", "mj"},
	{record.SMClock, "DEV_SM_CLOCK", "SMCLK", ""},
	{record.MemClock, "DEV_MEM_CLOCK", "MMCLK", ""},
	{record.ClockEvents, "DEV_CLOCKS_EVENT_REASONS DEV_CLOCK_THROTTLE_REASONS", "DVCCTR", ""},
	{correctedCounter, "DEV_ECC_SBE_VOL_TOTAL", "ESVTL", ""},
	{uncorrectedCounter, "DEV_ECC_DBE_VOL_TOTAL", "EDVTL", ""},
	{replayCounter, "DEV_PCIE_REPLAY_COUNTER", "RPCTR", ""},
	{remapCorrectedCounter, "DEV_CORRECTABLE_REMAPPED_ROWS", "", ""},
	{remapUncorrectedCounter, "DEV_UNCORRECTABLE_REMAPPED_ROWS", "", ""},
	{lastXid, "DEV_XID_ERRORS", "XIDER", ""},
	{engineActive, "PROF_GR_ENGINE_ACTIVE", "GRACT", "ratio"},
	{record.SMActive, "PROF_SM_ACTIVE", "SMACT", "ratio"},
	{record.SMOccupancy, "PROF_SM_OCCUPANCY", "SMOCC", "ratio"},
	{record.TensorActive, "PROF_PIPE_TENSOR_ACTIVE", "TENSO", "ratio"},
	{record.DRAMActive, "PROF_DRAM_ACTIVE", "DRAMA", "ratio"},
	{record.FP64Active, "PROF_PIPE_FP64_ACTIVE", "FP64A", "ratio"},
	{record.FP32Active, "PROF_PIPE_FP32_ACTIVE", "FP32A", "ratio"},
	{record.FP16Active, "PROF_PIPE_FP16_ACTIVE", "FP16A", "ratio"},
	{record.PCIeTx, "PROF_PCIE_TX_BYTES", "PCITX", "b/s"},
	{record.PCIeRx, "PROF_PCIE_RX_BYTES", "PCIRX", "b/s"},
	{record.NVLinkTx, "PROF_NVLINK_TX_BYTES", "NVLTX", "b/s"},
	{record.NVLinkRx, "PROF_NVLINK_RX_BYTES", "NVLRX", "b/s"},
}

func addDCGMNames(v vocabulary) {
	for _, field := range dcgmFields {
		for name := range strings.FieldsSeq(field.long) {
			v.measure(field.slot, "DCGM_FI_"+name+":"+field.unit)
		}
	}
}

var dcgmiNames = func() vocabulary {
	v := vocabulary{}.label(sliceIDLabel, "entity")
	for _, field := range dcgmFields {
		for name := range strings.FieldsSeq(field.short) {
			v.measure(field.slot, name+":"+field.unit)
		}
	}
	return v
}()

func isDCGMIHeader(l *log, line []byte) bool { return l.dcgmiHeader(line) != nil }

// dcgmiHeader gives the entity two columns, as its rows have: a slice's number, and a card's.
func (l *log) dcgmiHeader(line []byte) *layout {
	rest, found := bytes.CutPrefix(trim(line), []byte("#"))
	if !found || !hasPrefixFold(trim(rest), "entity") {
		return nil
	}
	names, meanings := l.namesOf(slices.Insert(split(nil, rest, blanks), 1, []byte("index")), dcgmiNames)
	y := newLayout(names, meanings, blanks)
	if y != nil {
		y.gpuCell = -1
	}
	return y
}

func readDCGMI(l *log) {
	unknownCard := []byte("-1")
	(&table{log: l, headerOf: l.dcgmiHeader, prepare: func(cells [][]byte) [][]byte {
		switch {
		case len(cells) > 0 && strings.EqualFold(string(cells[0]), "id"): // the units
			return nil
		case len(cells) > 1 && strings.EqualFold(string(cells[0]), "GPU"):
			cells[0] = nil
		case len(cells) > 1 && strings.EqualFold(string(cells[0]), "GPU-I"):
			cells[0], cells[1] = cells[1], unknownCard
		default:
			return cells[:min(len(cells), 1)]
		}
		return cells
	}}).read()
}
