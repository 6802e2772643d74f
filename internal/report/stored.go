package report

import (
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/table"
)

// StoredRun is a row of a compacted day's table of runs: list's keys, and what another engine needs for fleet's totals.
type StoredRun struct {
	Summary
	Stretches []StoredStretch `json:"stretches"`
	// EnergySpans say when the run read each card's energy, which it shares with the other runs that did.
	EnergySpans []StoredSpan `json:"energy_spans"`
}

// StoredStretch is some time for which the run held a GPU, with its amounts as good as even over it.
type StoredStretch struct {
	UUID               string                    `json:"uuid"`
	CardUUID           string                    `json:"card_uuid"`
	Node               string                    `json:"node"`
	Name               string                    `json:"name"`
	From               record.Time               `json:"started_at"`
	To                 record.Time               `json:"ended_at"`
	MeasuredGPUSeconds float64                   `json:"measured_gpu_seconds"`
	UtilS              float64                   `json:"util_s"`
	UtilPctS           float64                   `json:"util_pct_s"`
	EnergyJ            *float64                  `json:"energy_j"`
	LostGPUSeconds     float64                   `json:"lost_gpu_seconds"`
	LostByKind         map[diagnose.Kind]float64 `json:"lost_by_kind"`
}

// StoredSpan is some of a card's time.
type StoredSpan struct {
	CardUUID string      `json:"card_uuid"`
	From     record.Time `json:"started_at"`
	To       record.Time `json:"ended_at"`
}

// StoredRuns makes that table from an index's entries.
func StoredRuns(entries []runs.Entry) table.Table {
	rows := make([]StoredRun, len(entries))
	var decoder summaryDecoder
	var u runUsage
	for i := range entries {
		row := &rows[i]
		decoder.decode(&entries[i], &row.Summary)
		u.decodeHoldings(entries[i].Usage)
		u.decodeAttempts(entries[i].Usage, len(u.holdings))
		row.Stretches, row.EnergySpans = []StoredStretch{}, []StoredSpan{}
		for _, h := range u.holdings {
			for _, span := range h.powered {
				row.EnergySpans = append(row.EnergySpans, StoredSpan{h.card, span.From, span.To})
			}
		}
		for _, track := range u.tracks {
			for _, s := range track.stretches {
				row.Stretches = append(row.Stretches, storedStretch(u.holdings[track.holding], track, s))
			}
		}
	}
	t := table.Of(rows)
	for i, column := range t.Columns {
		if fields, nested := map[string][]table.Column{"stretches": table.Of[StoredStretch](nil).Columns, "energy_spans": table.Of[StoredSpan](nil).Columns}[column.Name]; nested {
			var declared []string
			for _, field := range fields {
				declared = append(declared, `"`+field.Name+`" `+field.Type)
			}
			t.Columns[i].Type = "STRUCT(" + strings.Join(declared, ", ") + ")[]"
		}
	}
	return t
}

func storedStretch(h holding, track trackUsage, s stretch) StoredStretch {
	stored := StoredStretch{UUID: h.uuid, CardUUID: h.card, Node: track.node, Name: track.name, From: s.From, To: s.To,
		MeasuredGPUSeconds: s.amounts[measuredS], UtilS: s.amounts[utilS], UtilPctS: s.amounts[utilPctS], LostByKind: map[diagnose.Kind]float64{}}
	if s.knowsEnergy {
		stored.EnergyJ = &s.amounts[energyJ]
	}
	for i, kind := range diagnose.Kinds {
		if lost := s.amounts[firstLoss+i]; lost != 0 {
			stored.LostByKind[kind], stored.LostGPUSeconds = lost, stored.LostGPUSeconds+lost
		}
	}
	return stored
}
