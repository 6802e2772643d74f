package progress

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// drawnDuring gives the lines that work drew, on a terminal that is quiet for a second.
func drawnDuring(t *testing.T, width int, work func(context.Context)) []string {
	var screen strings.Builder
	synctest.Test(t, func(t *testing.T) {
		work(On(t.Context(), &Terminal{Out: &screen, Width: width, QuietUntil: time.Now().Add(time.Second)}))
	})
	return strings.Split(screen.String(), erase)[1:]
}

func TestQuickWorkShowsNothing(t *testing.T) {
	if lines := drawnDuring(t, 80, func(ctx context.Context) {
		defer Begin(ctx, "reading", 4).End()
		time.Sleep(900 * time.Millisecond)
	}); len(lines) > 0 {
		t.Errorf("drew %q", lines)
	}
}

func TestLongWorkIsDrawnAndErased(t *testing.T) {
	lines := drawnDuring(t, 80, func(ctx context.Context) {
		task := Begin(ctx, "reading", 4)
		task.Advance(1)
		part := Begin(ctx, "a part of that", 0)
		time.Sleep(1100 * time.Millisecond)
		part.End()
		task.Advance(9)
		time.Sleep(period)
		task.End()
		task.End()
		defer Begin(ctx, "sorting", 0).End()
		time.Sleep(period + period/2)
	})
	want := "reading [#####               ]  25%|reading [####################] 100%||sorting, 200ms|"
	if got := strings.Join(lines, "|"); got != want {
		t.Errorf("drew %q, want %q", got, want)
	}
}

func TestALineNeverWraps(t *testing.T) {
	lines := drawnDuring(t, 12, func(ctx context.Context) {
		defer Begin(ctx, "reading", 4).End()
		time.Sleep(1100 * time.Millisecond)
	})
	if len(lines) != 2 || len([]rune(lines[0])) != 11 {
		t.Errorf("drew %q", lines)
	}
}

func TestALabelGivesWayAndAWarningHasItsOwnLine(t *testing.T) {
	const status = "1 of 4 files"
	for width, want := range map[int]string{
		0:  "n1:/a/long/path: " + status + "\nwarning\n",
		80: erase + "n1:/a/long/path: " + status + erase + "warning\n",
		23: erase + "n1:/a/l…: " + status + erase + "warning\n",
	} {
		var out strings.Builder
		synctest.Test(t, func(t *testing.T) {
			terminal := &Terminal{Out: &out, Width: width}
			task := Watch(On(t.Context(), terminal), "n1:/a/long/path", func() string { return status })
			task.Redraw()
			terminal.Aside(func() { out.WriteString("warning\n") })
			task.End()
		})
		if out.String() != want {
			t.Errorf("width %d: got %q, want %q", width, out.String(), want)
		}
	}
}
