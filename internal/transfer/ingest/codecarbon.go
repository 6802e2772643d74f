package ingest

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// codeCarbonDialect is emissions.csv. A row has a run's totals so far, in kWh, for all its GPUs together.
var codeCarbonDialect = dialect{
	format: "CodeCarbon", adapt: readEmissions,
	wrote: func(has func(string) bool) bool { return has("gpu_energy") && has("emissions") && has("duration") },
}

var modelCount = regexp.MustCompile(`^\d+ [xX] `)

type emission struct {
	at              record.Time
	seconds, joules float64
	util            float64 // a running mean, or -1
	gpus            int
}

// trackedRun is the rows with one run_id.
type trackedRun struct {
	key  labels
	rows []emission
	// ofTasks says that each row has one task's own figures, and no totals.
	ofTasks bool
	unnamed bool // rows with no run_id may be of many runs
}

func readEmissions(y *layout) {
	at := map[string]int{}
	for _, name := range []string{
		"run_id", "project_name", "gpu_model", "duration", "gpu_energy", "gpu_count", "pue", "gpu_utilization_percent",
		"task_name",
	} {
		at[name] = y.position(name)
	}
	y.takeRow = func(t *table, cells [][]byte, when moment) string {
		number := func(name string, otherwise float64) float64 {
			if value, _, ok := parseNumber(cellAt(cells, at[name]), y.mark, false); ok && value >= 0 && value < 1e8 {
				return value
			}
			return otherwise
		}
		if when.kind == relative {
			when, _ = t.timeOfSerial(cells[y.time])
		}
		row := emission{
			at: when.at, seconds: number("duration", 0), gpus: int(number("gpu_count", 0)),
			joules: number("gpu_energy", -1) * energy.units["kwh"] / max(1, number("pue", 1)),
			util:   number("gpu_utilization_percent", -1),
		}
		if row.gpus == 0 || row.gpus > maxPerPoll || row.joules < 0 || row.seconds == 0 {
			return "no GPU energy"
		} else if when.kind != absolute {
			return "no date and time"
		}
		id := string(cellAt(cells, at["run_id"]))
		if t.tracked[id] == nil {
			model := modelCount.ReplaceAll(cellAt(cells, at["gpu_model"]), nil)
			key := labels{}.with(nameLabel, model).with(jobLabel, []byte(id))
			key = key.with(runNameLabel, cellAt(cells, at["project_name"]))
			t.track(id, &trackedRun{key: key, ofTasks: at["task_name"] >= 0, unnamed: id == ""})
		}
		t.tracked[id].rows = append(t.tracked[id].rows, row)
		return ""
	}
}

func (l *log) track(id string, run *trackedRun) {
	if l.tracked == nil {
		l.tracked = map[string]*trackedRun{}
	}
	l.tracked[id] = run
}

// addEmissions comes when the whole log has been read, since a row means something only beside the one before it.
func (l *log) addEmissions() {
	runs := slices.Collect(maps.Values(l.tracked))
	slices.SortFunc(runs, func(a, b *trackedRun) int {
		return cmp.Or(cmp.Compare(a.rows[0].at, b.rows[0].at), slices.Compare(a.key, b.key))
	})
	for _, run := range runs {
		l.unbroken = true
		slices.SortStableFunc(run.rows, func(a, b emission) int {
			return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.seconds, b.seconds))
		})
		l.addRun(run)
	}
	l.tracked = nil
}

func (l *log) addRun(run *trackedRun) {
	const stampError = 1500 * time.Millisecond // stamps are whole seconds
	var before emission
	var start, end record.Time
	attempt := 0
	for _, row := range slices.Compact(run.rows) {
		lasted := time.Duration(row.seconds * float64(time.Second))
		began := row.at.Add(-lasted)
		goesOn := end != 0 && !run.ofTasks && row.seconds > before.seconds &&
			(began.Add(stampError) < end || began.Sub(start).Abs() <= stampError)
		if run.ofTasks || run.unnamed && !goesOn || row.joules < before.joules {
			before.joules = 0
		}
		if !goesOn {
			if end != 0 && began.Sub(end) > shortestBreak {
				attempt++
			}
			start, before.seconds, before.util = max(began, end), 0, 0
		}
		end = start.Add(lasted)
		l.addShares(slices.Clone(run.key).with(attemptLabel, []byte(strconv.Itoa(attempt))), end, row, before)
		before = row
	}
}

// addShares gives each GPU an even share of what was used between two rows.
func (l *log) addShares(key labels, at record.Time, row, before emission) {
	seconds, joules := row.seconds-before.seconds, (row.joules-before.joules)/float64(row.gpus)
	var v values
	v.set(givenDurationMS, seconds*1e3)
	if joules > 0 && record.Power.Possible(joules/seconds) { // 0 is a card that gave no reading
		v.set(record.Energy, joules)
		v.set(record.Power, joules/seconds)
	}
	if row.util >= 0 && before.util >= 0 {
		v.set(record.GPUUtil, min(100, meanSince(row.util, row.seconds, before.util, before.seconds)))
	}
	if row.gpus > 1 {
		l.assume("CodeCarbon adds its GPUs up, so each was given an even share. Only their totals are measured.")
	}
	for index := range row.gpus {
		l.add(l.stream(key.withIndex(index)), moment{at, absolute}, slotSet{}, &v)
	}
}
