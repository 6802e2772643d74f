package ingest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// rowsOf gives the rows that a log would be stored as.
func rowsOf(t *testing.T, contents string, options Options) (rows []record.Row) {
	t.Helper()
	readings, err := newSpool()
	must(t, err)
	defer func() { _ = readings.file.Close() }()
	l := &log{Options: options, spool: readings, modified: time.Unix(1.7e9, 0)}
	must(t, l.read(t.Context(), strings.NewReader(contents)))
	p, makers := &plan{origins: l.origins}, rowMakers{}
	must(t, p.arrange(readings))
	for _, piece := range p.pieces {
		must(t, piece.produce(t.Context(), makers.of(piece, readings), &record.Facts{End: &record.End{}},
			func(tick *record.Tick) error {
				rows = append(rows, tick.Rows...)
				return nil
			}))
	}
	return rows
}

func TestSharesAreRatiosOrPercentages(t *testing.T) {
	for _, c := range [][3]string{
		{"sm_active,tensor_active", "0.6,0.005", "60 0.5"},
		{"sm_active,tensor_active", "60,0.5", "60 0.5"},
		{"SM active (%),Tensor active (%)", "0.6,0.5", "0.6 0.5"},
		{"sm_active,tensor_active", "0.6%,0.5%", "0.6 0.5"},
	} {
		contents := "timestamp,gpu,throttle_reasons," + c[0] + "\n"
		for second := range studiedRows + 1 {
			contents += fmt.Sprintf("%d,0,1,0,0\n", 1773480600+second)
		}
		rows := rowsOf(t, contents+"1773482601,0,4,"+c[1]+"\n", Options{})
		last := rows[len(rows)-1].Values
		sm, _ := last.Get(record.SMActive)
		tensor, _ := last.Get(record.TensorActive)
		reasons, _ := last.Get(record.ClockEvents)
		if got := fmt.Sprint(sm, tensor); got != c[2] || reasons != record.ReasonPowerCap {
			t.Errorf("%v: got %s and reasons %g", c, got, reasons)
		}
	}
}
