package main

import (
	"os"

	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/sacct"
)

// readSacct also warns on stderr, since CSV has no place for the report's notes.
func readSacct(path string, options *report.FleetOptions) (err error) {
	file := os.Stdin
	if path != "-" {
		file, err = os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
	}
	source := sacct.Source{Written: options.Now, IsPipe: true}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		source = sacct.Source{Written: info.ModTime()}
	}
	dump, err := sacct.Read(file, source)
	if err != nil {
		return err
	}
	for _, note := range dump.Notes {
		cmdline.Tell("gpureport", note)
	}
	options.SacctNotes = dump.Notes
	options.Allocations = append([]sacct.Allocation{}, dump.Allocations...) // not nil, even with no jobs
	return nil
}
