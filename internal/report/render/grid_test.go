package render

import (
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

func gridAt(width int, name string) string {
	g := &grid{columns: []column{
		{title: "NAME", flexible: true}, {title: "USER", hideEmpty: true},
		{title: "GPUS", right: true}, {title: "ENERGY", dropOrder: 1},
	}}
	g.add(say(name), say(text.Unknown), count(8), say("2 kWh"))
	p := &page{Output: Output{Width: width, Terminal: true}}
	p.grid(g)
	return p.body.String()
}

func TestAGridShrinksTextBeforeItDropsAColumn(t *testing.T) {
	for width, want := range map[int]string{
		80: "NAME                  GPUS  ENERGY\nabcdefghijklmnopqrst     8  2 kWh\n",
		30: "NAME              GPUS  ENERGY\nabcdefghijklmno…     8  2 kWh\n",
		12: "NAME    GPUS\nabcde…     8\n",
	} {
		if got := gridAt(width, "abcdefghijklmnopqrst"); got != want {
			t.Errorf("at width %d:\n%s\nwant:\n%s", width, got, want)
		}
	}
}

func TestAGridAlignsWideTextAndDisarmsEscapes(t *testing.T) {
	if got := gridAt(80, "訓練中"); !strings.HasPrefix(got, "NAME    GPUS  ENERGY\n訓練中     8") {
		t.Errorf("got %q", got)
	}
	if got := gridAt(80, "a\x1b[2Jb"); !strings.Contains(got, `a\x1b[2Jb`) {
		t.Errorf("got %q", got)
	}
}

func TestASparklineLeavesUnknownTimeBlank(t *testing.T) {
	values := []*float64{new(0.0), nil, new(100.0), new(0.0)}
	for width, want := range map[int]string{4: "▁ █▁", 2: "▁▅", 8: "▁▁  ██▁▁"} {
		if got := sparkline(values, width); got != want {
			t.Errorf("at width %d: got %q, want %q", width, got, want)
		}
	}
}
