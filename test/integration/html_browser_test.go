//go:build integration

package integration

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// htmlBrowser starts Chromium, for as long as the test lasts.
func htmlBrowser(t *testing.T) context.Context {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(harness.Tool(t, "", "chromium")),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	limited, giveUp := context.WithTimeout(context.Background(), 4*harness.Patience)
	allocator, release := chromedp.NewExecAllocator(limited, options...)
	browser, quit := chromedp.NewContext(allocator)
	t.Cleanup(func() { quit(); release(); giveUp() })
	harness.Must(t, chromedp.Do(browser))
	return browser
}

// htmlDriver is what the tests ask of either browser.
type htmlDriver interface {
	// evaluate gives a string.
	evaluate(expression string) string
	resize(width, height int, phone bool)
	// press takes a key's name in the DOM.
	press(key string, shift bool)
	// touch puts a finger on the first point of each path, moves them all through the rest, and lifts them.
	touch(paths ...[]htmlPoint)
}

type htmlPoint struct{ x, y float64 }

// htmlPage is a page in either browser.
type htmlPage struct {
	*harness.Lab
	htmlDriver
}

// htmlTab is a page in Chromium. It fails its test if it asks for anything, or writes to the console.
type htmlTab struct {
	htmlPage
	chromiumTab
}

type chromiumTab struct {
	t   testing.TB
	ctx context.Context
}

// htmlOpen writes a page with gpureport html, and opens the file.
func htmlOpen(browser context.Context, lab *harness.Lab, args ...string) htmlTab {
	lab.T.Helper()
	lab.Run(append([]string{"gpureport", "html", "-o", "page.html"}, args...)...)
	ctx, closeTab := chromedp.NewContext(browser)
	driver, address := chromiumTab{lab.T, ctx}, "file://"+lab.Path("page.html")
	tab := htmlTab{htmlPage{lab, driver}, driver}
	var mutex sync.Mutex
	var complaints []string
	sawPage := false
	harness.Must(lab.T, chromedp.Listen(ctx, func(event any) {
		mutex.Lock()
		defer mutex.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			if e.Request.URL == address {
				sawPage = true
			} else if !strings.HasPrefix(e.Request.URL, "data:") {
				complaints = append(complaints, "a request for "+e.Request.URL)
			}
		case *runtime.EventExceptionThrown:
			complaints = append(complaints, fmt.Sprintf("an exception: %+v", e.ExceptionDetails.Exception))
		case *runtime.EventConsoleAPICalled:
			complaints = append(complaints, fmt.Sprint("a call of console.", e.Type))
		case *log.EventEntryAdded: // which is where a breach of the page's policy shows
			if e.Entry.Level != "verbose" {
				complaints = append(complaints, e.Entry.Text)
			}
		}
	}))
	lab.T.Cleanup(func() {
		closeTab()
		mutex.Lock()
		defer mutex.Unlock()
		if !sawPage || len(complaints) > 0 {
			lab.T.Errorf("saw the page load: %v; complaints: %q", sawPage, complaints)
		}
	})
	tab.do(chromedp.EmulateViewport(1280, 1600), chromedp.Navigate(address))
	return tab
}

func (c chromiumTab) do(steps ...chromedp.Action[chromedp.Void]) {
	c.t.Helper()
	harness.Must(c.t, chromedp.Do(c.ctx, steps...))
}

func (c chromiumTab) evaluate(expression string) string {
	c.t.Helper()
	value, err := chromedp.Run(c.ctx, chromedp.Evaluate[string](expression))
	harness.Must(c.t, err)
	return value
}

func (c chromiumTab) resize(width, height int, phone bool) {
	var options []chromedp.EmulateViewportOption
	if phone {
		options = append(options, chromedp.EmulateMobile, chromedp.EmulateTouch)
	}
	c.do(chromedp.EmulateViewport(int64(width), int64(height), options...))
}

func (c chromiumTab) press(key string, shift bool) {
	named := map[string]string{
		"Tab": kb.Tab, "Enter": kb.Enter, "Escape": kb.Escape, "ArrowLeft": kb.ArrowLeft, "ArrowRight": kb.ArrowRight,
		"ArrowDown": kb.ArrowDown,
	}
	var options []chromedp.KeyOption
	if shift {
		options = append(options, chromedp.KeyModifiers(chromedp.ModifierShift))
	}
	c.do(chromedp.KeyEvent(cmp.Or(named[key], key), options...))
}

func (c chromiumTab) touch(paths ...[]htmlPoint) {
	send := func(kind input.DispatchTouchEventType, points []*input.TouchPoint) {
		_, err := chromedp.Call(c.ctx, input.DispatchTouchEvent,
			input.DispatchTouchEventParams{Type: kind, TouchPoints: points})
		harness.Must(c.t, err)
	}
	kind := input.DispatchTouchEventTypeTouchStart
	for step := range paths[0] {
		var points []*input.TouchPoint
		for finger, path := range paths {
			points = append(points, &input.TouchPoint{X: path[step].x, Y: path[step].y, ID: new(float64(finger))})
		}
		send(kind, points)
		kind = input.DispatchTouchEventTypeTouchMove
	}
	send(input.DispatchTouchEventTypeTouchEnd, []*input.TouchPoint{})
}

// htmlEval evaluates an expression, in which $ and $$ find the first and all matches of a selector.
func htmlEval[T any](page htmlPage, expression string, args ...any) (value T) {
	page.T.Helper()
	result := page.evaluate("JSON.stringify((($, $$) => " + fmt.Sprintf(expression, args...) +
		")(s => document.querySelector(s), s => [...document.querySelectorAll(s)]) ?? null)")
	harness.Must(page.T, json.Unmarshal([]byte(result), &value))
	return value
}

// text joins that of all matches with bars.
func (page htmlPage) text(selector string) string {
	page.T.Helper()
	return htmlEval[string](page, `$$(%q).map(e => e.textContent).join('|')`, selector)
}

func (page htmlPage) want(selector, want string) {
	page.T.Helper()
	if got := page.text(selector); got != want {
		page.T.Errorf("%s has %q, want %q", selector, got, want)
	}
}

// point is some way across and down an element, which it scrolls into view.
func (page htmlPage) point(selector string, across, down float64) (x, y float64) {
	page.T.Helper()
	box := htmlEval[[]float64](page, `{ $(%[1]q).scrollIntoView({block: 'center'}); `+
		`const r = $(%[1]q).getBoundingClientRect(); return [r.x, r.y, r.width, r.height] }`, selector)
	return box[0] + across*box[2], box[1] + down*box[3]
}

func (tab htmlTab) click(selector string) {
	tab.T.Helper()
	tab.do(chromedp.MouseClickXY(tab.point(selector, 0.5, 0.5)))
}

// hover gives the tooltip at a point of a chart.
func (tab htmlTab) hover(chart string, across, down float64) string {
	tab.T.Helper()
	x, y := tab.point(chart+" .u-over", across, down)
	tab.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
	return tab.text("#tip:not([hidden]) div")
}

func (tab htmlTab) drag(chart string, from, to float64) {
	tab.T.Helper()
	left, y := tab.point(chart+" .u-over", from, 0.5)
	right, _ := tab.point(chart+" .u-over", to, 0.5)
	tab.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, left, y),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, left, y, chromedp.ButtonLeft,
			chromedp.ClickCount(1)),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, right, y, chromedp.ButtonLeft),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, right, y, chromedp.ButtonLeft,
			chromedp.ClickCount(1)))
}

// pixel is the red, green, blue and alpha some way down the middle of the heat map.
func (page htmlPage) pixel(down float64) [4]int {
	page.T.Helper()
	return htmlEval[[4]int](page, `{ const over = $('%[1]s .u-over'), copy = new OffscreenCanvas(1, 1).getContext('2d');
		copy.drawImage($('%[1]s canvas'), -Math.floor(over.offsetLeft + over.offsetWidth / 2),
			-Math.floor(over.offsetTop + %[2]g * over.offsetHeight));
		return [...copy.getImageData(0, 0, 1, 1).data] }`, htmlHeat, down)
}

func (tab htmlTab) prefer(scheme string) {
	tab.T.Helper()
	_, err := chromedp.Call(tab.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	harness.Must(tab.T, err)
}

func (tab htmlTab) wantFitsAPhone() {
	tab.T.Helper()
	tab.do(chromedp.EmulateViewport(360, 800))
	tab.Await("the page to fit 360 pixels", func() bool {
		return htmlEval[bool](tab.htmlPage, `innerWidth === 360 && document.documentElement.scrollWidth <= 360`)
	})
}
