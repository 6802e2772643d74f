package runs

import (
	"context"
	"errors"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/base/progress"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// StageStream copies some runs' rows of a stream to scratch, for a Parquet reader.
// The error may be dataset.ErrChanged or a *dataset.DamageError.
func StageStream(ctx context.Context, selected []*Run, stream *record.Stream, scratch string) (dataset.Stream, error) {
	files := filesWithStream(selected, stream)
	parts, failures := make([][]dataset.Part, len(files)), make([]error, len(files))
	task := progress.Begin(ctx, "reading the "+stream.Name+" stream", int64(len(files)))
	defer task.End()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxStagers))
	for i, file := range files {
		group.Go(func() (err error) {
			defer task.Advance(1)
			if err := ctx.Err(); err != nil {
				return err
			}
			parts[i], err = stageParts(file, stream, scratch)
			if errors.Is(err, store.ErrStreamDamaged) {
				failures[i], err = err, nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return dataset.Stream{}, err
	}
	pathOf := func(i int) string { return files[i].Path }
	return dataset.Stream{Stream: stream, Parts: slices.Concat(parts...)}, damageIn(failures, pathOf)
}

func filesWithStream(selected []*Run, stream *record.Stream) (files []*store.File) {
	seen := map[string]bool{} // a run may be named twice
	for _, run := range selected {
		for _, m := range run.Recordings() {
			for _, file := range m.Stored.Files {
				if file.HasStream(stream) && !seen[file.Path] {
					seen[file.Path] = true
					files = append(files, file)
				}
			}
		}
	}
	return files
}

func stageParts(file *store.File, stream *record.Stream, scratch string) (parts []dataset.Part, err error) {
	err = file.ReadStream(stream, func(part store.StreamPart, data []byte) error {
		out, err := os.CreateTemp(scratch, "*.parquet")
		if err != nil {
			return err
		}
		parts = append(parts, dataset.Part{Path: out.Name(), BelowSeq: part.BelowSeq})
		_, err = out.Write(data)
		return errors.Join(err, out.Close())
	})
	return parts, err
}
