package main

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const logPeriod = 5 * time.Second

// meter shows progress: on a terminal as a line that changes, and elsewhere as a line now and then.
type meter struct {
	label   string
	width   int // 0 if stderr is no terminal
	period  time.Duration
	shownAt time.Time
	drawn   bool
}

// meterWidth is 0 if stderr is no terminal.
func meterWidth() int {
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && os.Getenv("TERM") != "dumb" {
		return cmp.Or(width, defaultTerminalWidth)
	}
	return 0
}

func newMeter(label string, width int, quiet bool) *meter {
	switch {
	case quiet:
		return &meter{}
	case width > 0:
		return &meter{label: label, width: width, period: 100 * time.Millisecond}
	default:
		return &meter{label: label, period: logPeriod, shownAt: time.Now()}
	}
}

func (m *meter) show(doing string, done, total int) {
	if m.period == 0 || time.Since(m.shownAt) < m.period {
		return
	}
	m.shownAt, m.drawn = time.Now(), m.width > 0
	line := fmt.Sprintf("%s: %s, %s of %s", m.label, doing, text.Thousands(int64(done)), text.Thousands(int64(total)))
	if m.drawn {
		fmt.Fprintf(os.Stderr, "\r%s\x1b[K", text.Truncate(line, m.width-1))
	} else {
		fmt.Fprintln(os.Stderr, line)
	}
}

func (m *meter) clear() {
	if m.drawn {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
		m.drawn = false
	}
}
