package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

type role int

const (
	ignored role = iota
	measureRole
	labelRole
	timeRole
	dateRole
)

// column is what a name means.
type column struct {
	role   role
	slot   slot
	label  label
	scale  float64
	rank   int    // of several columns for one thing, the lowest is best
	gpu    int    // 1 more than the GPU that a name such as gpu3_util gives
	origin string // the labels of a run or node that the name gives
}

// vocabulary maps names, with all but their letters and digits removed, to meanings.
type vocabulary map[string]column

// add takes names from best to worst. One may end in its unit, after a colon.
func (v vocabulary) add(meaning column, names string) vocabulary {
	for name := range strings.FieldsSeq(names) {
		name, unit, _ := strings.Cut(name, ":")
		meaning.scale, meaning.rank = cmp.Or(meaning.quantity().units[unit], 1), len(v)
		if _, taken := v[squash(name)]; !taken {
			v[squash(name)] = meaning
		}
	}
	return v
}

func (v vocabulary) measure(s slot, names string) vocabulary {
	return v.add(column{role: measureRole, slot: s}, names)
}

func (v vocabulary) label(l label, names string) vocabulary {
	return v.add(column{role: labelRole, label: l}, names)
}

func (c column) quantity() *quantity {
	switch c.role {
	case measureRole:
		return quantityOf(c.slot)
	case timeRole:
		return elapsed
	default:
		return plain
	}
}

func squash(name string) string {
	return strings.Map(func(r rune) rune {
		if r < 0x80 && (isLetter(byte(r)) || isDigit(byte(r))) {
			return r | 0x20
		}
		return -1
	}, name)
}

// commonNames has the names that mean the same wherever they appear.
var commonNames = sync.OnceValue(func() vocabulary {
	v := vocabulary{}
	for _, add := range []func(vocabulary){
		addOwnNames, addSMINames, addGPUMetricsNames, addDCGMNames, addAMDNames, addPlainNames, addShareNames,
	} {
		add(v)
	}
	return v
})

// addPlainNames has what people call their columns. A unit at the end and the word GPU are tried without.
func addPlainNames(v vocabulary) {
	v.add(column{role: timeRole},
		`datetime time ts time_utc timestamp_utc utc unix_time timestamp_unix unix_timestamp iso_time wall_time
		sample_time epoch_time query_time elapsed elapsed_time time_elapsed relative_time t seconds secs`)
	v.add(column{role: dateRole}, "date day")
	v.label(indexLabel, "gpu_index gpu_id gpu_idx gpu_num gpu_number gpu device_id device_index device card idx id")
	v.label(nameLabel, "model model_name device_name product product_name")
	v.label(nodeLabel, "hostname host node_name machine server")
	v.label(jobLabel, "slurm_job_id")
	v.measure(record.GPUUtil, "util utilization utilisation gpu_usage gpu_use gpu_load gpu_busy usage load sm_util "+
		"sm_utilization compute_util")
	v.measure(record.MemUtil, "mem_util memory_util mem_utilization memory_utilization memory_utilisation util_mem "+
		"util_memory utilization_mem")
	v.measure(record.MemUsed,
		"mem_used used_mem used_memory mem_usage memory_usage vram_used used_vram vram_usage fb_used vram memory mem")
	v.measure(record.MemTotal, "mem_total total_mem total_memory vram_total total_vram")
	v.measure(memFree, "mem_free free_mem free_memory vram_free free_vram")
	v.measure(record.Temp, "temp temperature")
	v.measure(record.MemTemp, "mem_temp memory_temp memory_temperature")
	v.measure(record.Power, "power power_usage power_consumption pwr watts")
	v.measure(record.PowerLimit, "power_cap")
	v.measure(record.Energy, "energy")
	v.measure(energyCounter, "energy_counter total_energy energy_total cumulative_energy")
	v.measure(record.SMClock, "sm_clock clock_sm graphics_clock gpu_clock core_clock")
	v.measure(record.MemClock, "mem_clock clock_mem memory_clock")
	v.measure(record.ClockEvents, "throttle_reasons clock_throttle_reasons clocks_throttle_reasons "+
		"clock_event_reasons clocks_event_reasons")
	v.measure(record.PCIeTx, "pcie_tx_bytes_s:b/s")
	v.measure(record.PCIeRx, "pcie_rx_bytes_s:b/s")
	v.measure(record.NVLinkTx, "nvlink_tx_bytes_s:b/s")
	v.measure(record.NVLinkRx, "nvlink_rx_bytes_s:b/s")
}

var (
	bracketedUnit = regexp.MustCompile(`^(.*?)\s*[\[(]\s*([^\[(]*?)\s*[\])]$`)
	wordsOfName   = regexp.MustCompile(`[KMG]i?B(ps)?\b|MHz|mW|[A-Z]?[a-z]+|[A-Z]+|\d+|%`)
)

// lookUp finds what a column's name means, first in a format's own vocabulary.
func lookUp(name string, own vocabulary) column {
	name = strings.TrimSpace(name)
	if len(name) > 100 {
		return column{}
	}
	unit := ""
	if parts := bracketedUnit.FindStringSubmatch(name); parts != nil {
		name, unit = parts[1], unitIn([]byte(parts[2]))
	}
	words := wordsOfName.FindAllString(name, -1)
	for i, word := range words {
		words[i] = strings.ToLower(word)
	}
	if last := len(words) - 1; last > 0 && words[last] == "%" {
		words, unit = words[:last], "%"
	}
	found := lookUpWords(words, unit, own)
	if last := len(words) - 1; found.role == ignored && last > 0 && isUnit(words[last]) {
		found = lookUpWords(words[:last], words[last], own)
	}
	return found
}

func lookUpWords(words []string, unit string, own vocabulary) column {
	find := func(words []string) column {
		key := strings.Join(words, "")
		return cmp.Or(own[key], commonNames()[key])
	}
	found := find(words)
	if at := slices.Index(words, "gpu"); found.role == ignored && at >= 0 {
		found = find(slices.Delete(slices.Clone(words), at, at+1))
		if at+1 < len(words) && len(words) > 2 {
			if index, err := strconv.Atoi(words[at+1]); err == nil && index < maxColumns {
				found = lookUpWords(slices.Delete(slices.Clone(words), at+1, at+2), unit, own)
				found.gpu = index + 1
				return found
			}
		}
	}
	if len(words) == 1 && words[0] == "gpu" && percent.units[unit] != 0 {
		found = commonNames()["util"]
	}
	if scale := found.quantity().units[unit]; scale != 0 {
		found.scale = scale
		if isShare(found.slot) {
			found.slot = metricLike(found.slot)
		}
	} else if unit != "" && found.role == measureRole && found.quantity() != plain {
		return column{} // such as memory in percent, or °F
	}
	return found
}

// Columns is the value of --columns: every column's name in order, or new names for some.
type Columns struct {
	inOrder []string
	renamed map[string]string
	names   vocabulary // dmon's, if the list is of those
}

// ParseColumns reads "timestamp,index,-,power.draw" or "Watt=power_w,Karte=index".
func ParseColumns(list string) (Columns, error) {
	columns := Columns{renamed: map[string]string{}}
	items := strings.Split(strings.TrimPrefix(list, "--query-gpu="), ",")
	if slices.Contains(items, "sm") {
		columns.names = dmonNames
	}
	for _, item := range items {
		name := strings.TrimSpace(item)
		if at := strings.LastIndexByte(name, '='); at >= 0 {
			old := strings.TrimSpace(name[:at])
			name = strings.TrimSpace(name[at+1:])
			if lookUp(name, nil).role == ignored && !isSkip(name) && lookUp(old, nil).role != ignored {
				old, name = name, old // written the other way round
			}
			columns.renamed[renameKey(old)] = name
		} else {
			columns.inOrder = append(columns.inOrder, name)
		}
		if lookUp(name, columns.names).role == ignored && !isSkip(name) && !isOtherSMIField(name) {
			return columns, unknownColumn(name)
		}
	}
	if len(columns.inOrder) > 0 && len(columns.renamed) > 0 {
		return columns, errors.New("give either every column's name in order, or OLD=NEW pairs")
	}
	return columns, nil
}

func renameKey(name string) string { return strings.ToLower(strings.Join(strings.Fields(name), " ")) }

func isSkip(name string) bool {
	return slices.Contains([]string{"", "-", "_", "skip", "ignore"}, strings.ToLower(name))
}

func unknownColumn(name string) error {
	known := []string{
		"timestamp", "index", "uuid", "name", "node", "utilization.gpu", "utilization.memory", "memory.used",
		"memory.total", "temperature.gpu", "power.draw",
	}
	for _, metric := range record.Metrics {
		known = append(known, metric.Name)
	}
	if near := cmdline.Nearest(name, known); near != "" {
		return fmt.Errorf("unknown column %q; did you mean %s?", name, near)
	}
	return fmt.Errorf("unknown column %q; use nvidia-smi's field names, or ours (timestamp, index, gpu_util_pct, "+
		"mem_used_mib, power_w, …), or - for a column to leave out", name)
}

// meaningOf applies the OLD=NEW pairs. OLD is a name, with or without its unit, or a position from 1.
func (c Columns) meaningOf(name string, position int, own vocabulary) column {
	bare, unit := name, ""
	if parts := bracketedUnit.FindStringSubmatch(name); parts != nil {
		bare, unit = parts[1], unitIn([]byte(parts[2]))
	}
	for _, key := range []string{renameKey(name), renameKey(bare), strconv.Itoa(position + 1)} {
		if given, found := c.renamed[key]; found {
			meaning := lookUp(given, nil)
			meaning.rank = -1
			if !bracketedUnit.MatchString(given) {
				meaning.scale = cmp.Or(meaning.quantity().units[unit], meaning.scale)
			}
			return meaning
		}
	}
	return lookUp(name, own)
}

func (c Columns) oldNames() []string { return slices.Sorted(maps.Keys(c.renamed)) }
