package pull

import (
	"fmt"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// status is the line of progress.
func (p *puller) status() string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.tally.status(time.Since(p.copyingSince))
}

func (t Tally) status(copying time.Duration) string {
	if t.Wanted == 0 {
		return "listing, " + text.Plural(t.Listed, "folder") + " so far"
	}
	total := max(t.WantedBytes, t.Received, 1) // journals grow meanwhile
	status := fmt.Sprintf("%s of %s, %s of %s (%d%%)", text.Thousands(int64(t.Done)), text.Plural(t.Wanted, "file"),
		text.Bytes(t.Received), text.Bytes(total), 100*t.Received/total)
	if copying >= time.Second {
		status += ", " + text.Bytes(int64(float64(t.Received)/copying.Seconds())) + "/s"
	}
	return status
}

// Summary says what a pull brought.
func (t Tally) Summary() string {
	var parts []string
	switch {
	case t.Copied > 0:
		parts = append(parts, fmt.Sprintf("copied %s of %s (%s)", text.Plural(t.Copied, "file"),
			text.Plural(t.Runs, "run"), text.Bytes(t.Received)))
	case t.Wanted > t.Done || t.Failed > 0:
		parts = append(parts, "copied no whole file")
	case t.UpToDate > 0 || t.Deleted > 0:
		parts = append(parts, "nothing new")
	default:
		return "no runs there"
	}
	if t.Resumed > 0 {
		parts = append(parts, text.Thousands(int64(t.Resumed))+" resumed")
	}
	if t.UpToDate > 0 {
		parts = append(parts, text.Plural(t.UpToDate, "file")+" up to date")
	}
	if t.Deleted > 0 {
		parts = append(parts, "left out "+text.Plural(t.Deleted, "file")+" deleted here (see --restore)")
	}
	return strings.Join(parts, ", ")
}
