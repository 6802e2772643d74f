package report

import (
	"github.com/gpuwrap/gpuwrap/internal/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/table"
)

// RunsTable is what list gives for an index's entries. Compaction stores it for other engines.
func RunsTable(entries []runs.Entry) table.Table {
	return table.OfSeq(func(yield func(Summary) bool) {
		var decoder summaryDecoder
		for i := 0; i < len(entries) && yield(*decoder.decode(&entries[i])); i++ {
		}
	})
}

// UsageRow is a row of the table from which another engine can work out fleet's totals.
type UsageRow struct {
	User  string `json:"user"`
	RunID string `json:"run_id"`
	// Kind is "held" for a stretch in which the run held a GPU, and "powered" for one in which it read a card's energy.
	Kind               string                    `json:"kind"`
	CardUUID           string                    `json:"card_uuid"`
	From               record.Time               `json:"started_at"`
	To                 record.Time               `json:"ended_at"`
	UUID               *string                   `json:"uuid"`
	Node               *string                   `json:"node"`
	Name               *string                   `json:"name"`
	MeasuredGPUSeconds *float64                  `json:"measured_gpu_seconds"`
	UtilS              *float64                  `json:"util_s"`
	UtilPctS           *float64                  `json:"util_pct_s"`
	EnergyJ            *float64                  `json:"energy_j"`
	LostGPUSeconds     *float64                  `json:"lost_gpu_seconds"`
	LostByKind         map[diagnose.Kind]float64 `json:"lost_by_kind"`
}

// UsageTable decodes one run at a time.
func UsageTable(entries []runs.Entry) table.Table {
	return table.OfSeq(func(yield func(UsageRow) bool) {
		for i := range entries {
			for _, row := range usageRows(&entries[i]) {
				if !yield(row) {
					return
				}
			}
		}
	})
}

func usageRows(entry *runs.Entry) (rows []UsageRow) {
	var u runUsage
	u.decodeHoldings(entry.Usage)
	u.decodeAttempts(entry.Usage, len(u.holdings))
	for _, h := range u.holdings {
		for _, span := range h.powered {
			rows = append(rows, UsageRow{User: entry.User, RunID: entry.ID, Kind: "powered", CardUUID: h.card, From: span.From, To: span.To})
		}
	}
	for _, track := range u.tracks {
		for _, s := range track.stretches {
			h := &u.holdings[track.holding]
			row := UsageRow{entry.User, entry.ID, "held", h.card, s.From, s.To, &h.uuid, orNil(track.node), orNil(track.name),
				&s.amounts[measuredS], &s.amounts[utilS], &s.amounts[utilPctS], nil, new(0.0), map[diagnose.Kind]float64{}}
			if s.knowsEnergy {
				row.EnergyJ = &s.amounts[energyJ]
			}
			for i, kind := range diagnose.Kinds {
				if lost := s.amounts[firstLoss+i]; lost != 0 {
					row.LostByKind[kind], *row.LostGPUSeconds = lost, *row.LostGPUSeconds+lost
				}
			}
			rows = append(rows, row)
		}
	}
	return rows
}
