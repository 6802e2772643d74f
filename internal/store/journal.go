package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// journal is a segment that is open for appending, or waits to be sealed. Any method may block for ever.
type journal struct {
	Segment
	place place
	dir   *runDir
	file  *os.File
	name  string
	// outdated is set if another release began it, whose header does not describe this one's ticks.
	outdated bool
}

func journalNames(facts *record.Facts, segment int) [2]string {
	return JournalNames(segmentName(facts, segment))
}

// createJournal starts a segment with the facts and any ticks that are not yet safe elsewhere.
func createJournal(at place, facts *record.Facts, segment Segment, ticks []byte) (*journal, error) {
	header, headerErr := jsonFrame(frameHeader, currentHeader(segment))
	factsFrame, factsErr := jsonFrame(frameFacts, facts)
	if err := errors.Join(headerErr, factsErr); err != nil {
		return nil, err
	}
	start := fmt.Appendf(nil, "%s%d\n%s%s%s", journalMagic, record.FormatVersion, header, factsFrame, ticks)
	dir, err := at.openRun(facts.User, facts.RunID)
	if err != nil {
		return nil, err
	}
	j := &journal{Segment: segment, place: at, dir: dir, name: journalNames(facts, segment.Number)[0]}
	j.file, err = dir.create(j.name, func(file *os.File) error {
		_, err := file.Write(start)
		return err
	})
	if err != nil {
		dir.close()
		return nil, err
	}
	return j, nil
}

// reopenJournal takes over the segment of a recorder that died, and returns the seq to go on with.
func reopenJournal(at place, facts *record.Facts, number int) (*journal, int64, error) {
	dir, err := at.openRun(facts.User, facts.RunID)
	if err != nil {
		return nil, 0, err
	}
	j := &journal{place: at, dir: dir}
	for _, j.name = range journalNames(facts, number) {
		j.file, err = dir.open(j.name, 0)
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err != nil {
		dir.close()
		return nil, 0, err
	}
	contents, err := readJournal(j.file, noLimit, noLimit, nil)
	if err == nil {
		err = j.file.Truncate(contents.wholeBytes)
	}
	if err != nil {
		j.close()
		return nil, 0, err
	}
	j.Segment = contents.Segment
	j.outdated = !reflect.DeepEqual(contents.header, currentHeader(j.Segment))
	return j, contents.Totals.NextSeq, nil
}

func (j *journal) append(frame []byte) error {
	_, err := j.file.Write(frame)
	return withoutPath(err)
}

// sync also notices a journal that was deleted, to which writes still succeed.
func (j *journal) sync() error {
	if !j.visible() {
		return errors.New("the journal was removed")
	}
	return withoutPath(syncFile(j.file))
}

// visible reports whether a reader would find this journal.
func (j *journal) visible() bool {
	_, err := os.Lstat(j.dir.path(j.name))
	return err == nil
}

// seal writes the ticks below limit as Parquet in the given place. The journal stays until it is discarded.
func (j *journal) seal(into place, facts *record.Facts, limit int64) error {
	dir, err := into.openRun(facts.User, facts.RunID)
	if err != nil {
		return err
	}
	defer dir.close()
	return dir.publish(sealedPath(j.name), func(out *os.File) error {
		return journalToParquet(out, j.file, noLimit, limit, facts)
	})
}

// journalToParquet converts a journal. facts are the recording's latest, which may be newer than the journal's own.
func journalToParquet(out io.Writer, in io.ReaderAt, size, limit int64, facts *record.Facts) error {
	writer, err := newParquetWriter(out, facts)
	if err != nil {
		return err
	}
	contents, err := readJournal(in, size, limit, func(_ *record.Facts, tick *record.Tick) error {
		return writer.add(tick)
	})
	if err != nil {
		return err
	}
	if err := contents.readError(); err != nil {
		return err
	}
	return writer.finish(Footer{Facts: *facts, Segment: contents.Segment, Totals: contents.Totals})
}

func (j *journal) discard() {
	_ = j.file.Close() // first, or NFS leaves a .nfs file
	j.dir.remove(j.name)
	j.dir.close()
}

func (j *journal) close() {
	_ = j.file.Close()
	j.dir.close()
}
