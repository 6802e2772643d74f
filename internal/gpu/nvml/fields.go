package nvml

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// allLinks is the scope that sums every NVLink. Scope 0 is the first link alone.
const allLinks = math.MaxUint32

// field is one entry of a batch. Entries with the same metric are added. Ids from 251 up vary by driver: use none.
type field struct {
	id, scope uint32
	metric    record.Metric
	perUnit   float64
	isLevel   bool
}

var healthFields = []field{
	{id: nvml.FI_DEV_MEMORY_TEMP, metric: record.MemTemp, perUnit: 1, isLevel: true},
	{id: nvml.FI_DEV_ECC_SBE_VOL_TOTAL, metric: record.ECCCorrected, perUnit: 1},
	{id: nvml.FI_DEV_ECC_DBE_VOL_TOTAL, metric: record.ECCUncorrected, perUnit: 1},
	{id: nvml.FI_DEV_REMAPPED_COR, metric: record.RowsRemapped, perUnit: 1},
	{id: nvml.FI_DEV_REMAPPED_UNC, metric: record.RowsRemapped, perUnit: 1},
	{id: nvml.FI_DEV_PCIE_REPLAY_COUNTER, metric: record.PCIeReplays, perUnit: 1},
}

// Despite their names these count KiB, and are not rates.
var nvlinkFields = []field{
	{id: nvml.FI_DEV_NVLINK_THROUGHPUT_DATA_TX, scope: allLinks, metric: record.NVLinkTx, perUnit: 1024},
	{id: nvml.FI_DEV_NVLINK_THROUGHPUT_DATA_RX, scope: allLinks, metric: record.NVLinkRx, perUnit: 1024},
}

func fieldReader(card nvml.Device, fields []field) func(*gpu.Reading) error {
	batch, answered := make([]nvml.FieldValue, len(fields)), make([]bool, len(fields))
	return func(r *gpu.Reading) error {
		for i, f := range fields {
			batch[i] = nvml.FieldValue{FieldId: f.id, ScopeId: f.scope, NvmlReturn: uint32(nvml.ERROR_NOT_SUPPORTED)}
		}
		if err := check(card.GetFieldValues(batch)); err != nil {
			return err
		}
		var failure error
		var partial []record.Metric
		for i, f := range fields {
			value, err := fieldValue(batch[i])
			if answered[i] && err != nil {
				partial = append(partial, f.metric)
			}
			answered[i] = answered[i] || err == nil
			switch {
			case err != nil:
				failure = err
			case !f.isLevel:
				addTotal(r, f.metric, value/f.perUnit)
			case value != 0: // cards with no memory sensor report 0 °C
				r.Level(f.metric, value/f.perUnit)
			}
		}
		// A sum that lacks a part for once would look like a reset, and then like a leap.
		r.Totals = slices.DeleteFunc(r.Totals, func(total gpu.Value) bool {
			return slices.Contains(partial, total.Metric)
		})
		if len(r.Levels)+len(r.Totals) == 0 {
			return failure
		}
		return nil
	}
}

func addTotal(r *gpu.Reading, metric record.Metric, value float64) {
	if at := slices.IndexFunc(r.Totals, func(v gpu.Value) bool { return v.Metric == metric }); at >= 0 {
		r.Totals[at].Value += value
	} else {
		r.Total(metric, value)
	}
}

func fieldValue(f nvml.FieldValue) (float64, error) {
	if err := check(nvml.Return(f.NvmlReturn)); err != nil {
		return 0, err
	}
	raw := f.Value[:]
	switch nvml.ValueType(f.ValueType) {
	case nvml.VALUE_TYPE_DOUBLE:
		return math.Float64frombits(binary.NativeEndian.Uint64(raw)), nil
	case nvml.VALUE_TYPE_UNSIGNED_INT:
		return float64(binary.NativeEndian.Uint32(raw)), nil
	case nvml.VALUE_TYPE_SIGNED_INT:
		return float64(int32(binary.NativeEndian.Uint32(raw))), nil
	case nvml.VALUE_TYPE_UNSIGNED_SHORT:
		return float64(binary.NativeEndian.Uint16(raw)), nil
	case nvml.VALUE_TYPE_UNSIGNED_LONG, nvml.VALUE_TYPE_UNSIGNED_LONG_LONG:
		return float64(binary.NativeEndian.Uint64(raw)), nil
	case nvml.VALUE_TYPE_SIGNED_LONG_LONG:
		return float64(int64(binary.NativeEndian.Uint64(raw))), nil
	default:
		return 0, gpu.ErrUnsupported
	}
}

// nvlinkReader reads the sum over all links or, where only NVLink5's counters work, adds up the links.
func nvlinkReader(card nvml.Device) func(*gpu.Reading) error {
	summed := fieldReader(card, nvlinkFields)
	var perLink func(*gpu.Reading) error
	return func(r *gpu.Reading) error {
		if perLink != nil {
			return perLink(r)
		}
		if err := summed(r); !errors.Is(err, gpu.ErrUnsupported) {
			return err
		}
		candidate := fieldReader(card, nvlink5Fields(card))
		err := candidate(r)
		if err == nil {
			perLink = candidate
		}
		return err
	}
}

func nvlink5Fields(card nvml.Device) (fields []field) {
	count := []nvml.FieldValue{{FieldId: nvml.FI_DEV_NVLINK_LINK_COUNT}}
	if card.GetFieldValues(count) != nvml.SUCCESS {
		return nil
	}
	links, _ := fieldValue(count[0])
	for link := range uint32(min(links, nvml.NVLINK_MAX_LINKS)) {
		fields = append(fields,
			field{id: nvml.FI_DEV_NVLINK_COUNT_XMIT_BYTES, scope: link, metric: record.NVLinkTx, perUnit: 1 << 20},
			field{id: nvml.FI_DEV_NVLINK_COUNT_RCV_BYTES, scope: link, metric: record.NVLinkRx, perUnit: 1 << 20})
	}
	return fields
}
