package store

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// Piece is a range of a journal's bytes, kept as a file of its own where files cannot grow. Readers pass over it.
type Piece struct {
	Journal  string
	From, To int64
	// Due is when the next piece is to be expected. Until then, silence says nothing about the job.
	Due time.Time
}

var pieceName = regexp.MustCompile(`(?s)^(.+\.journal)\.(\d{10,15})-(\d{10,15})-(\d{1,12})$`)

// Name sorts in the order of the bytes.
func (p Piece) Name() string {
	return fmt.Sprintf("%s.%010d-%010d-%d", p.Journal, p.From, p.To, max(0, p.Due.Unix()))
}

// ParsePiece reads a piece's name or path.
func ParsePiece(name string) (Piece, bool) {
	match := pieceName.FindStringSubmatch(name)
	if match == nil {
		return Piece{}, false
	}
	var numbers [3]int64
	for i := range numbers {
		numbers[i], _ = strconv.ParseInt(match[i+2], 10, 64)
	}
	return Piece{Journal: match[1], From: numbers[0], To: numbers[1], Due: time.Unix(numbers[2], 0)},
		numbers[0] < numbers[1]
}

// WholeBytes is where a journal's last good frame ends. Nothing before it ever changes.
func (f *File) WholeBytes() int64 { return f.size }

// KilledBy is the latest modification time with which any host takes the recording for killed, and not for running.
func (r *Recording) KilledBy(now time.Time) time.Time {
	const clockSlack = time.Minute
	return now.Add(-max(shortestSilence, 3*r.Interval()) - clockSlack)
}
