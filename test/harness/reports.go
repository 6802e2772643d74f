package harness

import (
	"slices"
	"strconv"
	"time"
)

// Report is gpureport's JSON. It is spelled out here, and not imported, so that renaming a key fails the tests.
type Report struct {
	FormatVersion      int               `json:"format_version"`
	RunID              string            `json:"run_id"`
	RunName            string            `json:"run_name"`
	Orchestrator       string            `json:"orchestrator"`
	JobID              string            `json:"job_id"`
	State              string            `json:"state"`
	ExitCode           *int              `json:"exit_code"`
	StartedAt          time.Time         `json:"started_at"`
	DurationS          float64           `json:"duration_s"`
	RankCount          int               `json:"rank_count"`
	GPUCount           *int              `json:"gpu_count"`
	GPUSeconds         float64           `json:"gpu_seconds"`
	MeasuredGPUSeconds float64           `json:"measured_gpu_seconds"`
	GPUUtilPct         *float64          `json:"gpu_util_pct"`
	EnergyJ            *float64          `json:"energy_j"`
	EnergyMethod       string            `json:"energy_method"`
	AllocatedGPUCount  int               `json:"allocated_gpu_count"`
	User               string            `json:"user"`
	Account            string            `json:"account"`
	Work               *float64          `json:"work"`
	Labels             map[string]string `json:"labels"`
	Command            []string          `json:"command"`
	Notes              []string          `json:"notes"`
	GPUs               []GPU             `json:"gpus"`
	IgnoredGPUs        []GPU             `json:"ignored_gpus"`
	Failure            *Failure          `json:"failure"`
	Verdict            struct {
		EndReason string `json:"end_reason"`
		Inferred  bool   `json:"end_reason_inferred"`
	} `json:"verdict"`
	Attempts []struct {
		State     string  `json:"state"`
		DurationS float64 `json:"duration_s"`
	} `json:"attempts"`
	Host struct {
		CPUsAllocated    *float64 `json:"cpus_allocated"`
		CPUEfficiencyPct *float64 `json:"cpu_efficiency_pct"`
		MemLimitMiB      *float64 `json:"mem_limit_mib"`
		MemPeakMiB       *float64 `json:"mem_peak_mib"`
	} `json:"host"`
	Phases []struct {
		Name       string   `json:"name"`
		DurationS  float64  `json:"duration_s"`
		GPUUtilPct *float64 `json:"gpu_util_pct"`
		EnergyJ    float64  `json:"energy_j"`
		Work       *float64 `json:"work"`
	} `json:"phases"`
	Events []struct {
		Kind    string `json:"kind"`
		UUID    string `json:"uuid"`
		Code    int    `json:"code"`
		Message string `json:"message"`
	} `json:"events"`
	Findings []struct {
		Kind           string   `json:"kind"`
		GPUs           []string `json:"gpus"`
		Message        string   `json:"message"`
		Advice         string   `json:"advice"`
		LostGPUSeconds *float64 `json:"lost_gpu_seconds"`
	} `json:"findings"`
}

// GPU is an element of a report's gpus.
type GPU struct {
	Name               string   `json:"name"`
	UUID               string   `json:"uuid"`
	Index              int      `json:"index"`
	Node               string   `json:"node"`
	Ranks              []int    `json:"ranks"`
	Samples            int      `json:"samples"`
	GPUUtilPct         *float64 `json:"gpu_util_pct"`
	MemUsedPeakMiB     *float64 `json:"mem_used_peak_mib"`
	JobMemUsedPeakMiB  *float64 `json:"job_mem_used_peak_mib"`
	PowerW             *float64 `json:"power_w"`
	EnergyJ            *float64 `json:"energy_j"`
	GPUSeconds         float64  `json:"gpu_seconds"`
	MeasuredGPUSeconds float64  `json:"measured_gpu_seconds"`
	Sharing            string   `json:"sharing"`
	PowerShared        bool     `json:"power_shared"`
	OtherUsers         []string `json:"other_users"`
}

// Card is the simulated card's physical number, which ends its UUID.
func (g GPU) Card() int {
	number, _ := strconv.ParseInt(g.UUID[len(g.UUID)-4:], 16, 0)
	return int(number)
}

// Cards names a report's simulated cards as "node:number", in order.
func (r Report) Cards() (cards []string) {
	for _, gpu := range r.GPUs {
		cards = append(cards, gpu.Node+":"+strconv.Itoa(gpu.Card()))
	}
	slices.Sort(cards)
	return cards
}

// Show reports on a run, or on the latest.
func (l *Lab) Show(run ...string) Report {
	l.T.Helper()
	return JSON[Report](l, append([]string{"gpureport", "show", "--format", "json"}, run...)...)
}

// List gives the runs, newest first.
func (l *Lab) List(filters ...string) []Report {
	l.T.Helper()
	return JSON[[]Report](l, append([]string{"gpureport", "list", "--format", "json"}, filters...)...)
}

// Numbers runs a query whose one row has only numbers and NULLs.
func (l *Lab) Numbers(query string) map[string]*float64 {
	l.T.Helper()
	rows := JSON[[]map[string]*float64](l, "gpureport", "sql", "--format", "json", query)
	if len(rows) != 1 {
		l.T.Fatalf("%s gave %d rows", query, len(rows))
	}
	return rows[0]
}

// Number is the value of an aggregate: "count(*) FROM samples".
func (l *Lab) Number(aggregateAndSource string) float64 {
	l.T.Helper()
	value := l.Numbers("SELECT (SELECT " + aggregateAndSource + ") AS value")["value"]
	if value == nil {
		l.T.Fatalf("%s is NULL", aggregateAndSource)
		return 0
	}
	return *value
}

// WantEveryTickOnce fails the test unless the store's one recording of one GPU has each seq from 0, once.
func WantEveryTickOnce(l *Lab) {
	l.T.Helper()
	got := l.Numbers("SELECT count(*) AS rows, count(DISTINCT seq) AS ticks, max(seq) + 1 AS due FROM samples")
	if got["due"] == nil || *got["rows"] != *got["due"] || *got["ticks"] != *got["due"] {
		l.T.Errorf("%g rows of %g ticks; files: %v", *got["rows"], *got["ticks"], l.Files(""))
	}
	host := l.Numbers("SELECT count(*) AS rows, count(DISTINCT seq) AS ticks FROM host")
	if *host["rows"] < *got["ticks"] || *host["rows"] != *host["ticks"] {
		l.T.Errorf("%g host rows of %g ticks; files: %v", *host["rows"], *host["ticks"], l.Files(""))
	}
}
