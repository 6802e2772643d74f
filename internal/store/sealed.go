package store

import (
	"os"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// WriteSealed stores a finished recording as one Parquet file, with no journal, and returns its path.
// produce hands its ticks to add in order of time, and may reuse them. It may append GPUs and events to facts,
// and set its End, as it goes. After an error no file is left.
func WriteSealed(dir string, facts *record.Facts, produce func(add func(*record.Tick) error) error) (string, error) {
	run, err := place{root: dir}.openRun(facts.User, facts.RunID)
	if err != nil {
		return "", err
	}
	defer run.close()
	name := segmentName(facts, 0) + parquetSuffix
	return run.path(name), run.publish(name, func(out *os.File) error {
		writer, err := newParquetWriter(out, facts)
		if err != nil {
			return err
		}
		var totals record.Totals
		err = produce(func(tick *record.Tick) error {
			tick.Seq = totals.NextSeq
			totals.AddTick(tick)
			return writer.add(tick)
		})
		if err != nil {
			return err
		}
		return writer.finish(&Footer{Facts: *facts, Totals: totals})
	})
}
