//go:build integration

package integration

import (
	"math"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const htmlWhole = "0s to 1h 40m"

func htmlWriteForInput(lab *harness.Lab) { harness.Must(lab.T, htmlUneven("uneven").Write(lab.Store)) }

// htmlTouchAndKeys is the same in both browsers.
func htmlTouchAndKeys(page htmlPage) {
	htmlKeys(page)
	htmlTouch(page)
}

func (page htmlPage) tip() string { return page.text("#tip:not([hidden]) div") }

// await is for what a browser does after it has acknowledged the input.
func (page htmlPage) await(what, condition string, args ...any) {
	page.T.Helper()
	page.Await(what, func() bool { return htmlEval[bool](page, condition, args...) })
}

func (page htmlPage) awaitTip(shown bool) {
	page.T.Helper()
	page.await("the tooltip to open or close", `$('#tip').hidden !== %t`, shown)
}

func htmlKeys(page htmlPage) {
	page.resize(1280, 900, false)
	htmlEval[bool](page, `$('#range').focus()`)
	page.press("Tab", false)
	page.await("the first chart to have the focus", `document.activeElement === $('#first-chart .u-over')`)
	harness.Contains(page.T, page.tip(), "Utilization at 50m|2026-03-02 09:50:00 UTC|")
	page.press("ArrowRight", false)
	harness.Contains(page.T, page.tip(), "at 52m|")
	page.press("ArrowLeft", false)
	for _, step := range [][2]string{
		{"+", "25m to 1h 15m"}, {"ArrowRight", "37m 30s to 1h 27m 30s"}, {"ArrowLeft", "25m to 1h 15m"},
		{"-", htmlWhole}, {"=", "25m to 1h 15m"},
	} {
		page.press(step[0], false)
		page.want("#window", step[1])
	}
	page.press("ArrowRight", true)
	page.want("#window", "25m to 1h 15m")
	harness.Contains(page.T, page.tip(), "at 50m 1")
	page.press("0", false)
	page.want("#window", htmlWhole)
	page.press("Escape", false)
	page.awaitTip(false)

	for range 4 { // past the heat map's three lists
		page.press("Tab", false)
	}
	page.press("ArrowDown", false)
	harness.Contains(page.T, page.tip(), "n1 GPU 1|", ": 100%")
	page.press("Enter", false)
	page.want("#unpick:not([hidden])", "n1 GPU 1 ×")
	page.press("Enter", false)
	page.want("#unpick:not([hidden])", "")

	htmlEval[bool](page, `document.activeElement.blur()`)
	page.awaitTip(false)
	page.press("+", false)
	page.want("#window", "25m to 1h 15m")
	page.press("0", false)
}

// path goes across a chart in some steps.
func (page htmlPage) path(chart string, from, to float64) (points []htmlPoint) {
	const steps = 4
	left, y := page.point(chart+" .u-over", from, 0.5)
	right, _ := page.point(chart+" .u-over", to, 0.5)
	for step := range steps + 1 {
		points = append(points, htmlPoint{left + (right-left)*float64(step)/steps, y})
	}
	return points
}

func (page htmlPage) tap(selector string, across, down float64) {
	x, y := page.point(selector, across, down)
	page.touch([]htmlPoint{{x, y}})
}

// awaitWindow allows for the width of a pixel.
func (page htmlPage) awaitWindow(fromMinutes, toMinutes float64) {
	page.T.Helper()
	near := func(written string, minutes float64) bool {
		length, err := time.ParseDuration(strings.ReplaceAll(written, " ", ""))
		return err == nil && math.Abs(length.Minutes()-minutes) < 1.5
	}
	page.Await("the charts to zoom", func() bool {
		from, to, _ := strings.Cut(page.text("#window"), " to ")
		return near(from, fromMinutes) && near(to, toMinutes)
	})
}

func htmlTouch(page htmlPage) {
	page.resize(390, 800, true)
	page.await("the charts to fit a phone",
		`innerWidth === 390 && $$('.uplot').every(plot => plot.offsetWidth === plot.parentNode.clientWidth)`)
	first := htmlFirst + " .u-over"

	page.tap(first, 0.25, 0.5)
	page.awaitTip(true)
	harness.Contains(page.T, page.tip(), "2026-03-02 09:2", "36%")
	page.tap("#tip button", 0.5, 0.5)
	page.awaitTip(false)
	page.tap(first, 0.75, 0.5)
	page.awaitTip(true)
	page.tap("#timelines h2", 0.5, 0.5)
	page.awaitTip(false)

	page.touch(page.path(htmlFirst, 0.4, 0.2), page.path(htmlFirst, 0.6, 0.8))
	page.awaitWindow(33.3, 66.7)
	page.touch(page.path(htmlFirst, 0.2, 0.5), page.path(htmlFirst, 0.5, 0.8))
	page.awaitWindow(23.3, 56.7)
	page.touch(page.path(htmlFirst, 0.1, 0.45), page.path(htmlFirst, 0.9, 0.55))
	page.awaitWindow(0, 100)
	page.touch(page.path(htmlHeat, 0.2, 0.7))
	page.awaitWindow(20, 70)
	page.want("#unpick:not([hidden])", "")
	page.tap(htmlHeat+" .u-over", 0.5, 0.35)
	page.await("the tapped GPU to be marked", `$('#unpick').textContent === 'n1 GPU 1 ×'`)
	if scale := htmlEval[float64](page, `visualViewport.scale`); scale != 1 {
		page.T.Errorf("the gestures zoomed the page itself, by %g", scale)
	}

	moved := htmlEval[[]float64](page, `{
		const lefts = () => $$('#gpus tbody tr:first-child td').map(cell => cell.getBoundingClientRect().left);
		const before = lefts();
		$('#gpus .scroll').scrollLeft = 200;
		return lefts().map((left, i) => Math.round(before[i] - left)) }`)
	if moved[0] != 0 || moved[1] != 200 {
		page.T.Errorf("scrolling the table moved its columns by %v, and the first should stay", moved)
	}
}
