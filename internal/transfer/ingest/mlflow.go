package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const mlflowFormat = "MLflow"

var (
	// mlflowDialect is MLflow's system metrics with a column for each.
	mlflowDialect = dialect{format: mlflowFormat, column: mlflowColumn}
	// mlflowHistoryDialect has a row for each metric and time: a chart's download, or get_metric_history.
	mlflowHistoryDialect = dialect{
		format: mlflowFormat, adapt: readByMetric, names: vocabulary{}.measure(record.GPUUtil, "value"),
		wrote: func(has func(string) bool) bool {
			return has("value") && has("timestamp") && (has("key") || has("metric")) && !has("gpu")
		},
	}
	mlflowName = regexp.MustCompile(`(?i)^(?:metrics\.)?(?:system/(?:([^/]+)/)?)?gpu_(\d+)_(\w+)$`)
	// Its megabytes are 10^6 bytes.
	mlflowNames = vocabulary{
		"utilizationpercentage": {role: measureRole, slot: record.GPUUtil, scale: 1},
		"memoryusagemegabytes":  {role: measureRole, slot: record.MemUsed, scale: 1e6 / mebi},
		"memoryusagegigabytes":  {role: measureRole, slot: record.MemUsed, scale: 1e9 / mebi},
		"powerusagewatts":       {role: measureRole, slot: record.Power, scale: 1},
	}
)

func mlflowColumn(name string) column {
	parts := mlflowName.FindStringSubmatch(name)
	if parts == nil {
		return timeColumn(name, nil)
	}
	meaning := gpuColumn(mlflowNames[squash(parts[3])], parts[2])
	if parts[1] != "" {
		meaning.origin = string(labels{}.with(nodeLabel, []byte(parts[1])))
	}
	return meaning
}

func readByMetric(y *layout) {
	nameAt, valueAt := y.position("key", "metric", "metric_name"), y.position("value")
	runAt, runNameAt := y.position("run_id", "run_uuid"), y.position("run", "run_name")
	fields := map[string]*field{}
	y.takeRow = func(t *table, cells [][]byte, when moment) string {
		f := fields[string(cellAt(cells, nameAt))]
		if f == nil {
			if len(fields) > maxColumns {
				clear(fields)
			}
			f = newField(mlflowColumn(string(cellAt(cells, nameAt))))
			fields[string(cellAt(cells, nameAt))] = f
		}
		if f.role != measureRole {
			return ""
		}
		t.values.known = slotSet{}
		if f.measure.read(cellAt(cells, valueAt), y.mark, &t.values) == isBad {
			t.badCell(cellAt(cells, valueAt))
		}
		t.key = append(t.key[:0], f.origin...).withIndex(f.gpu - 1)
		t.key = t.key.withRun(cellAt(cells, runAt), cellAt(cells, runNameAt))
		t.add(t.stream(t.key), when, slotSet{}, &t.values)
		return ""
	}
}

// cellAt is empty for a column that the header lacks.
func cellAt(cells [][]byte, at int) []byte {
	if at < 0 {
		return nil
	}
	return cells[at]
}

// mlflowDir is the directory of system metrics that a path in mlruns means, or "". Its files make one log.
func mlflowDir(path string) string {
	base := filepath.Base(path)
	isMetric := strings.HasSuffix(base, "_percentage") || strings.HasSuffix(base, "bytes") ||
		strings.HasSuffix(base, "_watts")
	if isMetric && (mlflowName.MatchString(base) || filepath.Base(filepath.Dir(path)) == "system") {
		path = filepath.Dir(path)
	}
	for _, dir := range []string{path, filepath.Join(path, "system"), filepath.Join(path, "metrics", "system")} {
		if len(mlflowFiles(dir)) > 0 {
			return dir
		}
	}
	return ""
}

func mlflowFiles(dir string) (names []string) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if mlflowColumn(entry.Name()).gpu > 0 {
			names = append(names, entry.Name())
		}
	}
	return names
}

// openMLflowDir gives the files, whose lines are a time, a value and a step, as one history.
func openMLflowDir(dir string) io.ReadCloser {
	out, in := io.Pipe()
	go func() {
		_, err := io.WriteString(in, "key,timestamp,value\n")
		for _, name := range mlflowFiles(dir) {
			data, readErr := os.ReadFile(filepath.Join(dir, name))
			var rows []byte
			for line := range bytes.Lines(data) {
				if words := bytes.Fields(line); len(words) > 1 {
					rows = fmt.Appendf(rows, "%s,%s,%s\n", name, words[0], words[1])
				}
			}
			_, writeErr := in.Write(rows)
			err = errors.Join(err, readErr, writeErr)
		}
		_ = in.CloseWithError(err)
	}()
	return out
}
