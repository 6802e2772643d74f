package watch

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// busyView has one idle GPU, the last.
func busyView(count int, name string) *view {
	v := &view{name: name, notes: []note{{label: "hang", text: strings.Repeat(name+" ", 20)}}, problems: []string{name}}
	for i := range count {
		util := float64(95 * min(1, count-1-i))
		v.gpus = append(v.gpus, gpu{
			node: fmt.Sprint(name, i/8), number: i % 8, ranks: []int{i}, util: util, recentUtil: util,
			history: series.Values{float32(util)},
		})
	}
	markOutliers(v.gpus)
	return v
}

func TestAnyScreenIsFilledAndNotOverrun(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		width, height := rapid.IntRange(1, 200).Draw(t, "width"), rapid.IntRange(1, 60).Draw(t, "height")
		name := rapid.SampledFrom([]string{"n", "节点", "a\x1b[2J\nb"}).Draw(t, "name")
		lines := draw(busyView(rapid.IntRange(0, 1024).Draw(t, "GPUs"), name), width, height, false)
		if len(lines) != height {
			t.Errorf("%d lines", len(lines))
		}
		for _, line := range lines {
			if text.Width(line) > width || strings.ContainsFunc(line, text.Hazardous) {
				t.Errorf("%q", line)
			}
		}
	})
}

func TestEveryOneOf1024GPUsShowsWithTheOutlierFirst(t *testing.T) {
	screen := strings.Join(draw(busyView(1024, "n"), 100, 30, false), "\n")
	above, table, _ := strings.Cut(screen, "HISTORY\n")
	if strings.Count(above, "█") != 1023 || strings.Count(above, "▁") != 1 || !strings.HasPrefix(table, "n127:7") {
		t.Error(screen)
	}
}
