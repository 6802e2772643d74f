package query

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// streamFiles is stream.sql's parameter.
type streamFiles struct {
	*record.Stream
	Whole parquetFiles
	Cut   []cutPart
	// Samples and Repeated are set for the host stream: the GPU rows of the recordings that lack it,
	// and the columns that those repeat.
	Samples  parquetFiles
	Repeated []string
}

type cutPart struct {
	parquetFiles
	BelowSeq int64
}

// LoadStream makes the view internal.NAME of a stream, for the runs that were loaded. It has the stored columns.
func (db *DB) LoadStream(rows dataset.Stream) error {
	files := streamFiles{Stream: rows.Stream}
	for _, column := range rows.StoredColumns() {
		files.Whole.Columns = append(files.Whole.Columns, table.Column{Name: column.Name, Type: string(column.Type)})
	}
	for _, part := range rows.Parts {
		if part.BelowSeq == nil {
			files.Whole.Paths = append(files.Whole.Paths, part.Path)
		} else {
			alone := parquetFiles{[]string{part.Path}, files.Whole.Columns}
			files.Cut = append(files.Cut, cutPart{alone, *part.BelowSeq})
		}
	}
	if rows.Stream == record.HostStream {
		lacksStream := func(recording int) bool { return !db.data.Recordings[recording].HasHostStream }
		files.Samples, files.Repeated = sampleFiles(db.pathsOf(lacksStream)...), record.RepeatedHostColumns()
	}
	return db.exec(statement("stream", files))
}

// CreateStreamViews makes the views for users of some streams that were loaded.
func (db *DB) CreateStreamViews(streams []*record.Stream) error {
	recordings := slices.Concat(db.data.Recordings, db.data.Attached)
	if err := db.CreateTable("internal.identities", identities(recordings)); err != nil {
		return err
	}
	return db.exec(statement("stream_views", streams))
}

// identities has, for each recording, the columns that each of its GPU rows repeats.
func identities(recordings []dataset.Recording) table.Table {
	columns := record.RecordingColumns()
	t := table.Table{Columns: []table.Column{{Name: "recording_id", Type: string(record.Varchar)}}}
	for _, column := range columns {
		t.Columns = append(t.Columns, table.Column{Name: column.Name, Type: string(column.Type)})
	}
	t.Rows = func(yield func([]table.Cell, error) bool) {
		for _, recording := range recordings {
			facts := *recording.Facts
			facts.RunID = recording.RunID // a reused id is split into several runs
			cells := []table.Cell{recording.ID}
			for _, column := range columns {
				cells = append(cells, identityCell(column, &record.Sample{Facts: &facts}))
			}
			if !yield(cells, nil) {
				return
			}
		}
	}
	return t
}

func identityCell(column record.Column, sample *record.Sample) table.Cell {
	if column.Text == nil {
		number, _ := column.Number(sample)
		return int64(number)
	}
	if text := column.Text(sample); text != "" {
		return text
	}
	return nil
}
