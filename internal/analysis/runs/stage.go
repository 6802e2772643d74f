package runs

import (
	"context"
	"errors"
	"os"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/base/progress"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// maxStagers suits a shared login node.
const maxStagers = 8

// wantedRecording is one whose rows must be read.
type wantedRecording struct {
	number int
	*store.Recording
}

type wantedFile struct {
	wantedRecording
	file *store.File
}

// stage verifies the recordings' files. It copies those that a Parquet reader cannot be given as they are:
// journals, files with ticks that do not count, and parts of a pack.
func stage(ctx context.Context, recordings []wantedRecording, scratch string) ([]dataset.File, error) {
	files, singles := wholePacks(filesWithRows(recordings))
	staged, failures := make([]dataset.File, len(singles)), make([]error, len(singles))
	task := progress.Begin(ctx, "checking files", int64(len(singles)))
	defer task.End()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxStagers))
	for i, wanted := range singles {
		group.Go(func() (err error) {
			defer task.Advance(1)
			if err := ctx.Err(); err != nil {
				return err
			}
			failures[i] = wanted.file.Verify()
			if errors.Is(failures[i], store.ErrChanged) {
				return failures[i]
			}
			if failures[i] == nil {
				staged[i], err = wanted.stage(scratch)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return append(files, staged...), damageIn(failures, func(i int) string { return singles[i].file.Path })
}

// damageIn is nil unless some file failed.
func damageIn(failures []error, pathOf func(position int) string) error {
	var damage dataset.DamageError
	for i, err := range failures {
		if err != nil {
			damage.Problems = append(damage.Problems, store.Problem{Path: pathOf(i), Err: err})
		}
	}
	if len(damage.Problems) > 0 {
		return &damage
	}
	return nil
}

func filesWithRows(recordings []wantedRecording) (files []wantedFile) {
	seen := map[string]bool{} // a run may be named twice
	for _, recording := range recordings {
		for _, file := range recording.Files {
			if rowsOf(file) > 0 && !seen[file.Path] {
				seen[file.Path] = true
				files = append(files, wantedFile{recording, file})
			}
		}
	}
	return files
}

// wholePacks finds the sound packs of which every row is wanted, to be read in place.
func wholePacks(wanted []wantedFile) (packs []dataset.File, rest []wantedFile) {
	packOf := func(w wantedFile) string {
		if w.file.Packed == nil || !w.file.Verbatim() {
			return ""
		}
		return w.file.PackPath()
	}
	for _, files := range groupBy(wanted, packOf) {
		path := packOf(files[0])
		if path == "" || len(files) != files[0].file.Packed.Siblings || !store.PackIsSound(path) {
			rest = append(rest, files...)
			continue
		}
		pack := dataset.File{Path: path, StorePath: path}
		for _, w := range files {
			pack.Rows += rowsOf(w.file)
			pack.Recordings = append(pack.Recordings, w.number)
		}
		packs = append(packs, pack)
	}
	return packs, rest
}

func (w wantedFile) stage(scratch string) (dataset.File, error) {
	staged := dataset.File{Path: w.file.Path, StorePath: w.file.Path, Rows: rowsOf(w.file), Recordings: []int{w.number}}
	if w.file.Verbatim() && w.file.Packed == nil {
		return staged, nil
	}
	out, err := os.CreateTemp(scratch, "*.parquet")
	if err != nil {
		return staged, err
	}
	staged.Path = out.Name()
	return staged, errors.Join(w.Snapshot(w.file, out), out.Close())
}

func rowsOf(file *store.File) (rows int64) {
	for _, gpu := range file.Totals.GPUs {
		rows += gpu.Samples
	}
	return rows
}
