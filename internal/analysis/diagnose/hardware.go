package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// faults are what a card reported of itself, from when.
type faults struct {
	what  []string
	since record.Time
}

func (f *faults) add(at record.Time, what string) {
	if len(f.what) == 0 || at < f.since {
		f.since = at
	}
	if !slices.Contains(f.what, what) {
		f.what = append(f.what, what)
	}
}

func (d *diagnosis) faultsOf(p *profile) *faults {
	var found faults
	sawXid, repaired := false, false
	for _, event := range d.job.Events {
		own := event.UUID == p.UUID || event.UUID == p.Card()
		// A card can fall off the bus with no Xid.
		if own && event.Cause == record.CauseGPULost {
			found.add(event.At, "that the driver lost contact with it")
		}
		if !own || event.Kind != record.EventXid {
			continue
		}
		sawXid = true
		repaired = repaired || event.Code == remappedXid
		if !record.XidBlamesCard(event.Code) {
			continue
		}
		what := fmt.Sprintf("Xid %d", event.Code)
		meaning := xidMeanings[event.Code]
		if meaning != "" {
			what += " (" + meaning + ")"
		}
		found.add(event.At, what)
	}
	for _, counter := range []struct {
		signal series.Signal
		noun   string
	}{{series.ECCErrors, "uncorrected ECC error"}, {series.Remaps, "remapped memory row"}, {series.Xids, "Xid error"}} {
		explained := counter.signal == series.Xids && sawXid ||
			counter.signal == series.Remaps && repaired && len(found.what) == 0
		count := int(p.Total(counter.signal))
		if count > 0 && !explained {
			found.add(d.Time(slices.IndexFunc(p.Values[counter.signal], func(value float32) bool { return value > 0 })),
				text.Plural(count, counter.noun))
		}
	}
	if len(found.what) == 0 {
		return nil
	}
	return &found
}

// hardwareErrors needs no least length: one such error is enough.
func (d *diagnosis) hardwareErrors() {
	f := Finding{Kind: HardwareError}
	var gpus []*profile
	for _, p := range d.gpus {
		found := d.faultsOf(p)
		if found != nil {
			evidence := d.evidence(p, 0, strings.Join(found.what, ", "))
			evidence.Since = &found.since
			evidence.Hardware = true
			gpus = append(gpus, p)
			f.Evidence = append(f.Evidence, evidence)
		}
	}
	if len(gpus) == 0 {
		return
	}
	first := f.Evidence[0]
	f.Message = fmt.Sprintf("%s reported %s, at +%s.", gpus[0].place(), first.Detail,
		text.Duration(max(0, first.Since.Sub(d.Start).Seconds())))
	if len(gpus) > 1 {
		f.Message += fmt.Sprintf(" %s had errors too.", d.who(gpus[1:]))
	}
	f.Advice = fmt.Sprintf("Report %s to the admins, %s, and check any results from after that time.",
		first.UUID, d.avoid(gpus))
	d.report(f)
}
