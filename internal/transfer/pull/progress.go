package pull

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const (
	terminalPeriod = 100 * time.Millisecond
	logPeriod      = 5 * time.Second
)

// Meter shows the progress of one pull: on a terminal as a line that changes, elsewhere as a line now and then.
type Meter struct {
	Out   io.Writer
	Label string
	Width int // of the terminal; 0 if Out is not one

	mutex   sync.Mutex
	shownAt time.Time
	began   time.Time // copying
	drawn   bool
}

// Show may be called as often as the tally changes.
func (m *Meter) Show(t Tally) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	now, period := time.Now(), logPeriod
	if m.Width > 0 {
		period = terminalPeriod
	}
	switch {
	case t.Wanted > 0 && m.began.IsZero():
		m.began = now
	case m.shownAt.IsZero():
		m.shownAt = now
		return
	case now.Sub(m.shownAt) < period:
		return
	}
	m.shownAt = now
	status := t.status(now.Sub(m.began))
	if m.Width == 0 {
		_, _ = fmt.Fprintf(m.Out, "%s: %s\n", m.Label, status)
		return
	}
	// A line that wraps cannot be drawn over.
	label := text.Truncate(m.Label, max(8, m.Width-len(status)-3))
	_, _ = fmt.Fprintf(m.Out, "\r%s\x1b[K", text.Truncate(label+": "+status, max(1, m.Width-1)))
	m.drawn = true
}

// Aside takes the line off the terminal while something else is printed.
func (m *Meter) Aside(print func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.drawn {
		_, _ = io.WriteString(m.Out, "\r\x1b[K")
		m.drawn = false
	}
	print()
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
