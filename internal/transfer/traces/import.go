// Package traces stores the kernels of profilers' traces, as runs or attached to one. docs/kernels.md has the formats.
package traces

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// maxReaders suits a shared login node.
const maxReaders = 4

// Request is one import. It stores all its traces or none.
type Request struct {
	// Paths are files, and directories of ranks.
	Paths     []string
	Dir, User string
	// Run is the run that gets the traces or, if Catalog has none such, the name of a new one.
	Run     string
	Catalog *runs.Catalog
	// These may be read while the import runs.
	Bytes, TotalBytes atomic.Int64
}

// Result is what an import did.
type Result struct {
	// Runs are as Catalog.Find takes them.
	Runs  []string
	Notes []string
}

// input is a file to read.
type input struct {
	path string
	dir  string // set if it was found in a directory
	*trace
	err error
}

// Import reads the traces and stores their kernels.
func Import(ctx context.Context, r *Request) (*Result, error) {
	result := &Result{}
	inputs, err := r.readAll(ctx, result)
	if err != nil {
		return nil, err
	}
	batch := store.NewBatch(r.Dir)
	defer batch.Close()
	for _, p := range r.plans(inputs) {
		if err := p.locate(r); err != nil {
			return nil, err
		}
		if slices.Contains(result.Runs, p.address()) {
			continue
		}
		if err := p.write(batch, result); err != nil {
			return nil, fmt.Errorf("cannot write to %s: %w", r.Dir, err)
		}
		result.Runs = append(result.Runs, p.address())
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := batch.Commit(nil); err != nil {
		return nil, fmt.Errorf("cannot write to %s: %w", r.Dir, err)
	}
	return result, nil
}

func (r *Request) inputs() (inputs []*input, err error) {
	for _, path := range r.Paths {
		files := filesIn(path)
		for _, file := range files {
			inputs = append(inputs, &input{path: file, dir: path})
		}
		if _, err := os.Stat(path); err != nil && path != "-" {
			return nil, err
		}
		if len(files) == 0 && !isTraceFile(path) {
			return nil, fmt.Errorf("%s: %w. If it is a log, import it in a command of its own", path, errForeign)
		} else if len(files) == 0 {
			inputs = append(inputs, &input{path: path})
		}
	}
	return inputs, nil
}

// readAll goes on after a file that it cannot read, so that one try shows what is wrong with each.
// A directory may also hold other JSON, and the traces of processes that used no GPU.
func (r *Request) readAll(ctx context.Context, result *Result) ([]*input, error) {
	inputs, err := r.inputs()
	if err != nil {
		return nil, err
	}
	for _, in := range inputs {
		if info, err := os.Stat(in.path); err == nil {
			r.TotalBytes.Add(info.Size())
		}
	}
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxReaders))
	for _, in := range inputs {
		group.Go(func() error {
			in.trace, in.err = readTrace(ctx, in.path, &r.Bytes)
			return nil
		})
	}
	_ = group.Wait()

	read := slices.DeleteFunc(slices.Clone(inputs), func(in *input) bool { return in.err != nil })
	var problems []error
	for _, in := range inputs {
		harmless := errors.Is(in.err, errForeign) || errors.Is(in.err, errNoKernels)
		isBeside := func(other *input) bool { return other.dir == in.dir }
		switch {
		case in.err == nil:
			result.Notes = append(result.Notes, in.describe())
		case harmless && in.dir != "" && slices.ContainsFunc(read, isBeside):
			result.Notes = append(result.Notes, text.Printable(in.path)+": left out, as it has no GPU kernels")
		default:
			problems = append(problems, fmt.Errorf("%s: %w", in.path, in.err))
		}
	}
	return read, cmp.Or(ctx.Err(), errors.Join(problems...))
}

// plans makes a run of each directory and of each file, unless the files are the ranks of one job.
func (r *Request) plans(inputs []*input) (plans []*plan) {
	together := r.Run != "" || areRanks(inputs)
	byKey := map[string]*plan{}
	for _, in := range inputs {
		key, name := in.path, stem(filepath.Base(in.path))
		if in.dir != "" || together {
			dir, _ := filepath.Abs(cmp.Or(in.dir, filepath.Dir(in.path)))
			key, name = dir, filepath.Base(dir)
		}
		if together {
			key = ""
		}
		if byKey[key] == nil {
			byKey[key] = &plan{user: r.User, name: record.MaskName(cmp.Or(r.Run, name))}
			plans = append(plans, byKey[key])
		}
		p := byKey[key]
		if !slices.ContainsFunc(p.traces, func(t *trace) bool { return t.digest == in.digest }) {
			p.traces = append(p.traces, in.trace)
		}
	}
	return plans
}

// areRanks reports whether some files each have another rank of one job, as a shell's * gives them.
func areRanks(inputs []*input) bool {
	seen := map[int]bool{unknown: true}
	for _, in := range inputs {
		if in.dir != "" || seen[in.rank] || in.worldSize != inputs[0].worldSize {
			return false
		}
		seen[in.rank] = true
	}
	return len(inputs) > 1
}
