package push

import (
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// Tally is what a push did.
type Tally struct {
	Files    int // sent whole
	Pieces   int // of journals that may still grow
	Messages int // to a broker
	Bytes    int64
	Deleted  int // files, from the store
	UpToDate int // files
	Failed   int // files and directories
	running  int // journals that may still grow
	moved    int // recordings whose files were sealed or compacted while they were published
	listing  time.Duration
	cutOff   time.Time // zero unless deleting was considered
	refusal  error     // why nothing was deleted
}

// add takes in a later pass over the same files.
func (t *Tally) add(later Tally) {
	t.UpToDate, t.Failed, t.running = max(0, later.UpToDate-t.Files), later.Failed, later.running
	t.Files = t.Files + later.Files
	t.Pieces = t.Pieces + later.Pieces
	t.Messages = t.Messages + later.Messages
	t.Bytes = t.Bytes + later.Bytes
	t.Deleted = t.Deleted + later.Deleted
	if !later.cutOff.IsZero() {
		t.cutOff, t.refusal = later.cutOff, later.refusal
	}
}

func (t Tally) changedAnything() bool { return t.Bytes > 0 || t.Deleted > 0 }

// Summary is the tally in a line.
func (t Tally) Summary() string {
	var sent, parts []string
	if t.Files > 0 {
		sent = append(sent, text.Plural(t.Files, "file"))
	}
	if t.Pieces > 0 {
		sent = append(sent, text.Plural(t.Pieces, "journal piece"))
	}
	if t.Messages > 0 {
		sent = append(sent, text.Plural(t.Messages, "message"))
	}
	parts = []string{"nothing new"}
	if len(sent) > 0 {
		parts = []string{"sent " + strings.Join(sent, " and ") + " (" + text.Bytes(t.Bytes) + ")"}
	}
	if t.UpToDate > 0 {
		parts = append(parts, text.Plural(t.UpToDate, "file")+" up to date")
	}
	if !t.cutOff.IsZero() {
		parts = append(parts,
			"deleted "+text.Plural(t.Deleted, "uploaded file")+" here from before "+text.Moment(t.cutOff))
	}
	return strings.Join(parts, ", ")
}
