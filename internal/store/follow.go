package store

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Follower reads the recordings of a run as they grow. It reads each byte of a journal once, keeps no rows,
// and holds no file open between polls: on NFS only a fresh open shows what other nodes wrote.
type Follower struct {
	dirs    []string
	wanted  func(*record.Facts) bool
	here    record.Host
	byStem  map[string]*Followed
	all     []*Followed
	buffer  *bufio.Reader
	scratch record.Tick
}

// Followed is a recording, as far as it has been read.
type Followed struct {
	record.Facts // empty until they could be read
	State        record.State
	// LastAt is the time of the last tick, on the recording's own clock.
	LastAt record.Time
	// Problem is why the last poll could not read all that there is.
	Problem *Problem

	nextSeq  int64
	segment  int
	offset   int64 // in the segment's journal
	decoder  *tickDecoder
	modified time.Time
	unwanted bool
	packed   bool
}

// Visit takes a tick, which is valid until it returns. One that was read from a sealed file has only its GPU rows.
type Visit func(*Followed, *record.Tick)

// RunDirOf is where a recording's files are in a store.
func RunDirOf(dir string, task record.Task) string {
	return filepath.Join(dir, SafeName(task.User), SafeName(task.RunID))
}

// NewFollower follows the recordings in some run directories whose first facts are wanted.
func NewFollower(runDirs []string, wanted func(*record.Facts) bool) *Follower {
	return &Follower{
		dirs: runDirs, wanted: wanted, here: ThisHost(), byStem: map[string]*Followed{},
		buffer: bufio.NewReaderSize(nil, 64<<10),
	}
}

// segmentFile is what a file's name says.
type segmentFile struct {
	path, stem   string
	rank, number int
	sealed       bool
}

// segmentFiles is in order of rank, recording and segment. Of a segment's two forms, it keeps the sealed one.
func segmentFiles(runDirs ...string) (files []segmentFile, err error) {
	for _, dir := range runDirs {
		paths, listErr := dataFiles(dir)
		err = cmp.Or(err, listErr)
		for _, path := range paths {
			name := segmentOf(path)
			rankText, _, _ := strings.Cut(strings.TrimPrefix(name, "r"), "-")
			cut := strings.LastIndexByte(name, '-')
			rank, rankErr := strconv.Atoi(rankText)
			if number, numberErr := strconv.Atoi(name[cut+1:]); cut > 0 && rankErr == nil && numberErr == nil {
				files = append(files,
					segmentFile{path, name[:cut], rank, number, strings.HasSuffix(path, parquetSuffix)})
			}
		}
	}
	slices.SortFunc(files, func(a, b segmentFile) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.stem, b.stem), cmp.Compare(a.number, b.number),
			compareBool(b.sealed, a.sealed))
	})
	return slices.CompactFunc(files, func(a, b segmentFile) bool { return a.stem == b.stem && a.number == b.number }),
		err
}

// Poll visits every new tick, in order within each recording, and returns the wanted recordings.
// Of what was sealed before a recording was first seen, it reads only the end, and no rows if it had ended.
// It may block for ever.
func (f *Follower) Poll(visit Visit) ([]*Followed, error) {
	files, err := segmentFiles(f.dirs...)
	listed := map[*Followed]bool{}
	for len(files) > 0 {
		count := 1
		for count < len(files) && files[count].stem == files[0].stem {
			count++
		}
		f.catchUp(files[:count], visit)
		listed[f.byStem[files[0].stem]], files = true, files[count:]
	}
	if IsGone(err) ||
		slices.ContainsFunc(f.all, func(r *Followed) bool { return !listed[r] && r.End == nil && !r.packed }) {
		if f.takePacked() && IsGone(err) {
			err = nil
		}
	}
	f.all = slices.DeleteFunc(f.all, func(r *Followed) bool { return r.unwanted })
	for _, r := range f.all {
		recording := Recording{
			Facts: r.Facts, Totals: record.Totals{LastAt: r.LastAt}, Files: []*File{{modified: r.modified}},
		}
		r.State = recording.state(time.Now(), f.here)
		if r.packed && !listed[r] && r.State == record.Running {
			r.State = record.Killed
		}
	}
	return slices.Clone(f.all), err
}

func (f *Follower) catchUp(files []segmentFile, visit Visit) {
	r := f.byStem[files[0].stem]
	if r == nil {
		r = &Followed{segment: files[max(0, len(files)-2)].number}
		f.byStem[files[0].stem], f.all = r, append(f.all, r)
	}
	for _, file := range files {
		if file.number < r.segment || r.unwanted {
			continue
		}
		if file.number > r.segment {
			r.segment, r.offset = file.number, 0
		}
		r.Problem = nil
		if err := f.readSegment(r, file, visit); err != nil {
			r.Problem = &Problem{Path: file.path, Err: err, Partial: r.offset > 0}
		}
	}
	if r.unwanted {
		*r = Followed{unwanted: true}
	}
}

func (f *Follower) readSegment(r *Followed, file segmentFile, visit Visit) error {
	in, info, err := openRegular(file.path)
	if !file.sealed && errors.Is(err, fs.ErrNotExist) { // sealed since it was listed
		file.sealed = true
		in, info, err = openRegular(sealedPath(file.path))
	}
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	r.modified = info.ModTime()
	if !file.sealed {
		return f.readJournal(r, in, visit)
	}
	footer, err := readFooter(in, info.Size())
	if err != nil {
		return err
	}
	history := r.RecordingID == "" && footer.End != nil
	f.takeFacts(r, &footer.Facts)
	if r.unwanted {
		return nil
	}
	if footer.Totals.NextSeq > r.nextSeq && !history {
		if err := readSealedTicks(in, info.Size(), footer, r.nextSeq, func(tick *record.Tick) {
			r.take(tick, visit)
		}); err != nil {
			return err
		}
	}
	r.segment, r.offset = file.number+1, 0
	r.LastAt = max(r.LastAt, footer.Totals.LastAt)
	return nil
}

func (f *Follower) takeFacts(r *Followed, facts *record.Facts) {
	r.unwanted = r.RecordingID == "" && !f.wanted(facts)
	// A segment that was sealed late has newer facts than its successor begins with.
	if len(facts.GPUs) >= len(r.GPUs) && (r.End == nil || facts.End != nil) {
		r.Facts = *facts
	}
}

// take drops the ticks that a segment repeats after a storage fault.
func (r *Followed) take(tick *record.Tick, visit Visit) {
	if tick.Seq >= r.nextSeq {
		r.nextSeq, r.LastAt = tick.Seq+1, tick.At
		visit(r, tick)
	}
}

func (f *Follower) readJournal(r *Followed, in io.ReaderAt, visit Visit) error {
	f.buffer.Reset(io.NewSectionReader(in, r.offset, noLimit-r.offset))
	frames := &frameReader{in: f.buffer, offset: r.offset}
	if r.offset == 0 {
		header, err := frames.header()
		if err != nil {
			return err
		}
		r.decoder = newTickDecoder(header)
	}
	for !r.unwanted {
		r.offset = frames.offset
		frameType, payload, err := frames.next()
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, errTorn):
			return nil
		case err != nil:
			return err
		case frameType == frameStream:
			if err := r.decoder.takeStreamRow(payload); err != nil {
				return err
			}
		case frameType == frameFacts:
			r.decoder.dropStreamRows()
			var contents journalContents
			if err := contents.takeFacts(payload); err != nil {
				return err
			}
			f.takeFacts(r, &contents.Facts)
		case frameType == frameTick:
			if err := r.decoder.decode(payload, len(r.GPUs), &f.scratch); err != nil {
				return err
			}
			r.take(&f.scratch, visit)
		}
	}
	return nil
}

// HasJournalBelow reports whether a lower rank has a journal whose first facts match. It reads no ticks.
func HasJournalBelow(runDir string, rank int, matches func(*record.Facts) bool) (bool, error) {
	files, err := segmentFiles(runDir)
	return slices.ContainsFunc(files, func(file segmentFile) bool {
		if file.sealed || file.rank >= rank {
			return false
		}
		facts := firstFacts(file.path)
		return facts != nil && matches(facts)
	}), err
}

func firstFacts(path string) *record.Facts {
	in, _, err := openRegular(path)
	if err != nil {
		return nil
	}
	defer func() { _ = in.Close() }()
	frames := &frameReader{in: bufio.NewReader(in)}
	if _, err := frames.header(); err != nil {
		return nil
	}
	var contents journalContents
	if frameType, payload, err := frames.next(); err != nil || frameType != frameFacts ||
		contents.takeFacts(payload) != nil {
		return nil
	}
	return &contents.Facts
}
