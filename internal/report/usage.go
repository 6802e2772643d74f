package report

import (
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// rulesRevision must go up when the rules change. fleet then reads compacted runs again, until the next compact.
const rulesRevision = 4

// One scan takes at most this many buckets and recordings, unless a single run has more.
const batchCells, batchRecordings = 1 << 18, 1000

// The kinds of UsageRow.
const (
	heldStretch    = "held"
	poweredStretch = "powered"
)

// UsageRow is a row of the table that fleet adds up. docs/compact.md describes it, for other engines.
type UsageRow struct {
	User               string                    `json:"user"`
	RunID              string                    `json:"run_id"`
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
	Index              *int                      `json:"index"`
	ReadsEnergy        *bool                     `json:"reads_energy"`
	FlagKinds          []diagnose.Kind           `json:"flag_kinds"`
	FlagDetail         *string                   `json:"flag_detail"`
	FlagHardware       *bool                     `json:"flag_hardware"`
	UtilStuck          *bool                     `json:"util_stuck"`
}

// BasisOf is the same wherever usage would be worked out in the same way.
func BasisOf(limits diagnose.Thresholds) string {
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, rulesRevision, limits, diagnose.Kinds, query.Fine)
	return fmt.Sprintf("%016x", hash.Sum64())
}

// Digest reads some runs' rows as show does.
func (r *Reader) Digest(selected []*runs.Run, limits diagnose.Thresholds) (digest Digest, err error) {
	digest.Summaries, err = r.Summaries(selected)
	for batch := range batches(selected) {
		if err != nil {
			break
		}
		digest.Usage, err = r.appendUsage(digest.Usage, batch, limits)
	}
	return digest, err
}

func cellsOf(run *runs.Run) (cells int) {
	seconds := run.Span().Duration().Seconds()
	for _, m := range run.Members {
		cells += len(m.GPUs) * min(query.Fine.Buckets, int(seconds/max(m.IntervalS, 0.001)))
	}
	return min(cells, query.Fine.Cells)
}

// Series gives, for each run, a series for each attempt.
func (r *Reader) Series(selected []*runs.Run) ([][]*series.Series, error) {
	if err := r.Select(selected, runs.NeedRows); err != nil {
		return nil, err
	}
	all, err := r.ScanSeries(query.Fine, false)
	if err != nil {
		return nil, err
	}
	if err := r.sumHosts(false); err != nil {
		return nil, err
	}
	if err := r.addTraced(all); err != nil {
		return nil, err
	}
	return all, r.AddHosts(all)
}

func (r *Reader) appendUsage(rows []UsageRow, selected []*runs.Run, limits diagnose.Thresholds) ([]UsageRow, error) {
	readings, err := r.Series(selected)
	if err != nil {
		return nil, err
	}
	amounts, err := r.Amounts()
	if err != nil {
		return nil, err
	}
	for i, run := range selected {
		rows = append(rows, poweredRows(run)...)
		results, err := r.Diagnose(run, readings[i], limits)
		if err != nil {
			return nil, err
		}
		for position, s := range readings[i] {
			findings := results[position].Findings
			losses, flags := lossesByTrack(findings), flagsByUUID(findings)
			for _, track := range s.Tracks {
				row := heldRow(run, track.GPU)
				row.ReadsEnergy = new(slices.ContainsFunc(amounts[track], func(a query.Amounts) bool {
					return a.HasEnergy
				}))
				row.UtilStuck = new(slices.Contains(results[position].StuckUtil, track.UUID))
				flags[track.UUID].describe(&row)
				rows = appendStretches(rows, row, s, track, amounts[track], losses[track])
			}
		}
	}
	return rows, nil
}

func heldRow(run *runs.Run, gpu series.GPU) UsageRow {
	return UsageRow{
		User: run.First().User, RunID: run.ID, Kind: heldStretch, CardUUID: gpu.Card(),
		UUID: &gpu.UUID, Node: orNil(gpu.Node), Name: orNil(gpu.Name), Index: &gpu.Number,
	}
}

// poweredRows are by card, since each run on a slice reads the whole card's energy.
func poweredRows(run *runs.Run) (rows []UsageRow) {
	byCard := map[string][]record.Span{}
	for _, share := range run.Shares() {
		if share.Totals().EnergyJ != nil {
			byCard[share.GPU().Card()] = append(byCard[share.GPU().Card()], share.Measured()...)
		}
	}
	for card, spans := range byCard {
		for _, span := range series.Merge(spans) {
			rows = append(rows, UsageRow{
				User: run.First().User, RunID: run.ID, Kind: poweredStretch, CardUUID: card,
				From: span.From, To: span.To,
			})
		}
	}
	return rows
}

// outlineUsage says from footers alone when a run held and measured its GPUs. It suits one that was not picked.
func outlineUsage(run *runs.Run) []UsageRow {
	rows := poweredRows(run)
	gpus, held, measured := map[string]record.GPU{}, map[string][]record.Span{}, map[string][]record.Span{}
	for _, share := range run.Shares() {
		uuid := share.GPU().UUID
		gpus[uuid] = *share.GPU()
		held[uuid] = append(held[uuid], share.Member.Span())
		measured[uuid] = append(measured[uuid], share.Measured()...)
	}
	for uuid, gpu := range gpus {
		read := series.Merge(measured[uuid])
		for _, span := range series.Merge(held[uuid]) {
			row := heldRow(run, series.GPU{GPU: gpu})
			row.From, row.To, row.MeasuredGPUSeconds = span.From, span.To, new(0.0)
			for _, part := range read {
				*row.MeasuredGPUSeconds += common(part, span).Duration().Seconds()
			}
			rows = append(rows, row)
		}
	}
	return rows
}

func common(a, b record.Span) record.Span {
	return record.Span{From: max(a.From, b.From), To: max(a.From, b.From, min(a.To, b.To))}
}

// flags are the findings against a card in one attempt.
type flags struct {
	kinds    []diagnose.Kind
	detail   string
	hardware bool
}

// flagKinds come in order of how much they tell, so that a card's detail is the most telling.
var flagKinds = []diagnose.Kind{diagnose.Imbalance, diagnose.Throttled, diagnose.HardwareError}

func flagsByUUID(findings []Finding) map[string]flags {
	all := map[string]flags{}
	for _, kind := range flagKinds {
		at := slices.IndexFunc(findings, func(finding Finding) bool { return finding.Kind == kind })
		if at < 0 {
			continue
		}
		for _, evidence := range findings[at].Evidence {
			before := all[evidence.UUID]
			all[evidence.UUID] = flags{
				append(before.kinds, kind), evidence.Detail, before.hardware || evidence.Hardware,
			}
		}
	}
	return all
}

func (f flags) describe(row *UsageRow) {
	if len(f.kinds) > 0 {
		row.FlagKinds, row.FlagDetail, row.FlagHardware = f.kinds, &f.detail, &f.hardware
	}
}
