package main

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

const (
	// smiPatience is how long past the window a call of nvidia-smi may go on.
	smiPatience = 6 * time.Second
	smiPause    = 300 * time.Millisecond
	csvFormat   = "--format=csv,noheader,nounits"
)

var gpmColumns = []struct {
	id               nvml.GpmMetricId
	heading, reading string
}{
	{nvml.GPM_METRIC_SM_UTIL, "smutil", "sm_active_pct"},
	{nvml.GPM_METRIC_SM_OCCUPANCY, "smocc", "sm_occupancy_pct"},
	{nvml.GPM_METRIC_ANY_TENSOR_UTIL, "mmaact", "tensor_active_pct"},
	{nvml.GPM_METRIC_DRAM_BW_UTIL, "dram", "dram_active_pct"},
	{nvml.GPM_METRIC_FP64_UTIL, "fp64", "fp64_active_pct"},
	{nvml.GPM_METRIC_FP32_UTIL, "fp32", "fp32_active_pct"},
	{nvml.GPM_METRIC_FP16_UTIL, "fp16", "fp16_active_pct"},
}

func gpmIDs() (ids []nvml.GpmMetricId) {
	for _, column := range gpmColumns {
		ids = append(ids, column.id)
	}
	return ids
}

// smi runs nvidia-smi, and copies all that it says to the log.
func smi(ctx context.Context, args ...string) (string, error) {
	command := exec.CommandContext(ctx, "nvidia-smi", args...)
	command.WaitDelay = killPatience
	output, err := command.CombinedOutput()
	trace("$ nvidia-smi %s\n%s", strings.Join(args, " "), output)
	if err != nil {
		err = fmt.Errorf("%w: %.200s", err, strings.TrimSpace(string(output)))
	}
	return string(output), err
}

func query(ctx context.Context, fields ...queryField) (string, error) {
	names := []string{"uuid"}
	for _, field := range fields {
		names = append(names, field.names)
	}
	return smi(ctx, "--query-gpu="+strings.Join(names, ","), csvFormat)
}

// knownFields gives each field the one name that this nvidia-smi takes. A single unknown name fails a whole query.
func knownFields() (fields []queryField) {
	ctx, cancel := context.WithTimeout(context.Background(), smiPatience)
	defer cancel()
	for _, field := range queryFields {
		fields = append(fields, queryField{field.reading, strings.Fields(field.names)[0]})
	}
	if output, _ := query(ctx, fields...); strings.Contains(output, "GPU-") {
		return fields
	}
	var group sync.WaitGroup
	for i, field := range queryFields {
		group.Go(func() {
			fields[i].names = ""
			for name := range strings.FieldsSeq(field.names) {
				if output, _ := query(ctx, queryField{names: name}); strings.Contains(output, "GPU-") {
					fields[i].names = name
					return
				}
			}
		})
	}
	group.Wait()
	return slices.DeleteFunc(fields, func(field queryField) bool { return field.names == "" })
}

// smiWatch asks nvidia-smi in all its ways at once, until a window ends.
type smiWatch struct {
	ctx    context.Context
	end    time.Time
	fields []queryField
	cardAt map[string]string // UUIDs by index
	seen   observations
	mutex  sync.Mutex
	// failures has the last error of each way that never worked.
	failures map[string]error
}

func watchSMI(end time.Time, fields []queryField, cardAt map[string]string) (observations, map[string]error) {
	ctx, cancel := context.WithDeadline(context.Background(), end.Add(smiPatience))
	defer cancel()
	w := &smiWatch{
		ctx: ctx, end: end, fields: fields, cardAt: cardAt, seen: newObservations(), failures: map[string]error{},
	}
	var group sync.WaitGroup
	for _, way := range []func(){w.gauges, w.full, w.processes, w.links, w.monitor} {
		group.Go(way)
	}
	w.once("-L", func() (string, error) { return smi(ctx, "-L") }, w.seen.parseList)
	group.Wait()
	maps.DeleteFunc(w.failures, func(_ string, err error) bool { return err == nil })
	return w.seen, w.failures
}

// once parses even after an error, since nvidia-smi still reports the other cards when one is sick.
func (w *smiWatch) once(way string, ask func() (string, error), parse func(string)) {
	output, err := ask()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	parse(output)
	if err == nil {
		w.failures[way] = nil
	} else if _, tried := w.failures[way]; !tried {
		w.failures[way] = err
	}
}

func (w *smiWatch) repeat(way string, ask func() (string, error), parse func(string)) {
	for w.once(way, ask, parse); time.Until(w.end) > smiPause; w.once(way, ask, parse) {
		time.Sleep(smiPause)
	}
}

func (w *smiWatch) gauges() {
	w.repeat("--query-gpu", func() (string, error) { return query(w.ctx, w.fields...) }, func(output string) {
		w.seen.parseQuery(output, w.fields)
	})
}

func (w *smiWatch) full() {
	w.repeat("-q", func() (string, error) { return smi(w.ctx, "-q") }, w.seen.parseFull)
}

func (w *smiWatch) processes() {
	var err error
	w.repeat("--query-compute-apps", func() (output string, _ error) {
		output, err = smi(w.ctx, "--query-compute-apps=gpu_uuid,pid,used_gpu_memory", csvFormat)
		return output, err
	}, func(output string) {
		if err == nil { // a failure is not an empty list
			w.seen.parseProcesses(output, slices.Collect(maps.Values(w.cardAt)))
		}
	})
}

// links turns the counters at the window's two ends into a rate.
func (w *smiWatch) links() {
	var totals []map[key]float64
	var times []time.Time
	for range 2 {
		began := time.Now()
		w.once("nvlink -gt d", func() (string, error) { return smi(w.ctx, "nvlink", "-gt", "d") }, func(output string) {
			totals, times = append(totals, parseNVLink(output)), append(times, began.Add(time.Since(began)/2))
		})
		time.Sleep(time.Until(w.end))
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for k, before := range totals[0] {
		if after, ok := totals[1][k]; ok && after >= before {
			w.seen.add(k.gpu, k.reading, (after-before)/times[1].Sub(times[0]).Seconds())
		}
	}
}

func (w *smiWatch) monitor() {
	var ids []string
	for _, id := range gpmIDs() {
		ids = append(ids, strconv.Itoa(int(id)))
	}
	rows := strconv.Itoa(max(2, int(time.Until(w.end).Seconds())))
	w.once("dmon --gpm-metrics", func() (string, error) {
		return smi(w.ctx, "dmon", "--gpm-metrics", strings.Join(ids, ","), "-c", rows)
	}, func(output string) { w.seen.parseMonitor(output, w.cardAt) })
}
