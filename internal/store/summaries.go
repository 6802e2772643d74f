package store

import (
	"hash/crc32"
	"io"
	"path"
	"path/filepath"
)

// summaryTables are the files in a month's directory, in the order of SummaryFiles.Checksums.
var summaryTables = [...]string{"runs" + parquetSuffix, "usage" + parquetSuffix}

// SummaryFiles are a month's summaries, as the manifest knows them.
type SummaryFiles struct {
	// Revision is that of their columns, and Basis that of the rules and thresholds behind their losses.
	Revision  int                        `json:"revision"`
	Basis     string                     `json:"basis"`
	Checksums [len(summaryTables)]uint32 `json:"crc32"`

	RunsPath  string `json:"-"`
	UsagePath string `json:"-"`
}

// Summaries gives, by month, those of a revision that are as they were written.
// The runs of any other month must be read from their packs.
func (m *Manifest) Summaries(userDir string, revision int) map[string]*SummaryFiles {
	return m.header.soundSummaries(userDir, revision)
}

// Summaries is as for a manifest.
func (s *LockedUserDir) Summaries(revision int) map[string]*SummaryFiles {
	return s.state.soundSummaries(s.Path(), revision)
}

func (h *manifestHeader) soundSummaries(userDir string, revision int) map[string]*SummaryFiles {
	sound := map[string]*SummaryFiles{}
	for month, files := range h.Summaries {
		if files == nil || files.Revision != revision {
			continue
		}
		files.locate(userDir, month)
		if hasChecksum(files.RunsPath, files.Checksums[0]) && hasChecksum(files.UsagePath, files.Checksums[1]) {
			sound[month] = files
		}
	}
	return sound
}

func (f *SummaryFiles) locate(userDir, month string) {
	dir := filepath.Join(userDir, summaryDir, filepath.Base(month))
	f.RunsPath, f.UsagePath = filepath.Join(dir, summaryTables[0]), filepath.Join(dir, summaryTables[1])
}

func hasChecksum(path string, wanted uint32) bool {
	in, info, err := openRegular(path)
	if err != nil {
		return false
	}
	defer func() { _ = in.Close() }()
	checksum, err := checksumOf(in, 0, info.Size())
	return err == nil && checksum == wanted
}

// WriteSummaries replaces a month's tables, and fills in their checksums and paths.
func (s *LockedUserDir) WriteSummaries(month string, files *SummaryFiles, runs, usage func(io.Writer) error) error {
	dir, err := s.enter(summaryDir, month)
	if err != nil {
		return err
	}
	defer dir.close()
	for i, fill := range []func(io.Writer) error{runs, usage} {
		hash := crc32.NewIEEE()
		err := s.publish(dir, summaryTables[i], func(out io.Writer) error { return fill(io.MultiWriter(out, hash)) })
		if err != nil {
			return err
		}
		files.Checksums[i] = hash.Sum32()
	}
	files.locate(s.Path(), month)
	s.state.Summaries[month] = files
	delete(s.state.Stale, month)
	return nil
}

// DropSummaries is for a month that has no runs left.
func (s *LockedUserDir) DropSummaries(month string) {
	s.removeSummaries(month)
	delete(s.state.Stale, month)
}

// RemoveStaleSummaries is for when there is no room to write them again. They stay marked as to be written.
func (s *LockedUserDir) RemoveStaleSummaries() {
	for _, month := range s.Stale() {
		s.removeSummaries(month)
	}
}

func (s *LockedUserDir) removeSummaries(month string) {
	dir := path.Join(summaryDir, path.Base(month))
	for _, name := range summaryTables {
		s.dir.remove(path.Join(dir, name))
	}
	s.dir.removeDir(dir)
	delete(s.state.Summaries, month)
}
