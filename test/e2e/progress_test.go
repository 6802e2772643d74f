package e2e

import (
	"strings"
	"testing"
)

func TestLongWorkShowsProgressOnlyOnATerminal(t *testing.T) {
	lab := newLab(t, steadyCard)
	slow := []string{"gpureport", "sql", "--format", "csv", "SELECT 42 AS answer WHERE sleep_ms(2000) IS NULL"}
	piped := lab.Start(slow...)
	const erase = "\r\x1b[K"
	if screen := onPTY(lab, slow...).output(); !strings.Contains(screen, erase+"querying, ") ||
		!strings.HasSuffix(screen, erase+"answer\r\n42\r\n") {
		t.Errorf("the terminal shows %q", screen)
	}
	if result := piped.Wait(); result.Stdout != "answer\n42\n" || result.Stderr != "" {
		t.Errorf("with no terminal: %v", result)
	}
}
