package ingest

import (
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const ownFormat = "gpureport export"

// ownDialect is what gpureport export writes. Its rows keep their durations and energy.
var ownDialect = dialect{format: ownFormat,
	wrote: func(has func(string) bool) bool { return has("recording_id") && has("collected_at") },
	names: vocabulary{"durations": {role: measureRole, slot: givenDurationMS, scale: 1e3}}.label(recordingLabel,
		"recording_id").
		label(runIDLabel, "run_id").label(runNameLabel, "run_name").label(stepLabel, "step_id").label(attemptLabel,
		"attempt").label(sharingLabel, "sharing"),
	adapt: func(y *layout) {
		if at := y.position("energy_method"); at >= 0 {
			y.amend = func(_ *stream, cells [][]byte, v *values) { noteEnergyMethod(cells[at], v) }
		}
	},
}

func addOwnNames(v vocabulary) {
	v.add(column{role: timeRole}, "collected_at")
	for _, c := range []struct {
		label label
		name  string
	}{
		{indexLabel, "index"}, {uuidLabel, "uuid"}, {parentUUIDLabel, "parent_uuid"}, {nameLabel, "name"},
		{nodeLabel, "node"}, {orchestratorLabel, "orchestrator"},
		{clusterLabel, "cluster"}, {jobLabel, "job_id"}, {rankLabel, "task_rank"}, {partitionLabel, "partition"},
		{fluxURILabel, "flux_uri"},
		{podLabel, "pod_name"}, {namespaceLabel, "namespace"},
	} {
		v.label(c.label, c.name)
	}
	for metric := range record.MetricCount {
		v.measure(metric, record.Metrics[metric].Name)
	}
}

func noteEnergyMethod(cell []byte, v *values) {
	if strings.EqualFold(string(cell), record.EnergyIntegrated.String()) {
		v.set(givenMethod, float64(record.EnergyIntegrated))
	}
}

// unguardFormulas removes the apostrophe that our CSV puts before text which a spreadsheet would run.
func unguardFormulas(texts []string) {
	for i, text := range texts {
		if len(text) > 1 && text[0] == '\'' && strings.IndexByte("=+-@", text[1]) >= 0 {
			texts[i] = text[1:]
		}
	}
}
