//go:build integration

package integration

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/net/websocket"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// Firefox must reach nothing, and lay the page out as one with a touch screen does.
const firefoxPreferences = `
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
user_pref("network.trr.mode", 5);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("dom.ipc.processPrelaunch.enabled", false);
user_pref("dom.w3c_touch_events.enabled", 1);
`

func TestHTMLInFirefox(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "")
	htmlWriteForInput(lab)
	lab.Run("gpureport", "html", "-o", "page.html")
	browser := startFirefox(lab)
	browser.call("browsingContext.navigate", bidi{
		"context": browser.context, "url": "file://" + lab.Path("page.html"), "wait": "complete",
	})
	page := htmlPage{lab, browser}
	htmlTouchAndKeys(page)
	if busy, unread := page.pixel(0.35), page.pixel(0.85); busy[3] != 255 || unread[3] != 0 {
		t.Errorf("the heat map has %v for busy and %v for unread", busy, unread)
	}
}

// bidi is the parameters of a WebDriver BiDi command.
type bidi = map[string]any

// firefox has one tab. It fails its test if a page throws, or writes to the console.
type firefox struct {
	t       testing.TB
	socket  *websocket.Conn
	context string
	calls   int
}

func startFirefox(lab *harness.Lab) *firefox {
	const origin = "http://127.0.0.1"
	program := harness.Tool(lab.T, "", "firefox-esr")
	harness.Must(lab.T, os.Mkdir(lab.Path("profile"), 0o700))
	lab.Write("profile/user.js", firefoxPreferences)
	// The page must not follow the browser's zone.
	lab.With("TZ=Asia/Tokyo").Start(program, "--headless", "--no-remote", "--profile", lab.Path("profile"),
		"--remote-debugging-port", "0", "--remote-allow-origins", origin, "about:blank")
	var server struct {
		Port int `json:"ws_port"`
	}
	lab.Await("Firefox to listen", func() bool {
		return json.Unmarshal([]byte(lab.Read("profile/WebDriverBiDiServer.json")), &server) == nil
	})
	socket, err := websocket.Dial(fmt.Sprintf("ws://127.0.0.1:%d/session", server.Port), "", origin)
	harness.Must(lab.T, err)
	lab.T.Cleanup(func() { _ = socket.Close() })
	f := &firefox{t: lab.T, socket: socket}
	f.call("session.new", bidi{"capabilities": bidi{}})
	f.call("session.subscribe", bidi{"events": []string{"log.entryAdded"}})
	f.context = f.call("browsingContext.create", bidi{"type": "tab"}).Context
	return f
}

type bidiResult struct {
	Context          string
	Result           struct{ Value string }
	ExceptionDetails *struct{ Text string }
}

func (f *firefox) call(method string, params bidi) bidiResult {
	f.t.Helper()
	f.calls++
	harness.Must(f.t, f.socket.SetDeadline(time.Now().Add(harness.Patience)))
	harness.Must(f.t, websocket.JSON.Send(f.socket, bidi{"id": f.calls, "method": method, "params": params}))
	for {
		var reply struct {
			Type, Message string
			Params        struct{ Text string }
			Result        bidiResult
		}
		harness.Must(f.t, websocket.JSON.Receive(f.socket, &reply))
		switch reply.Type {
		case "event":
			f.t.Errorf("the console has %q", reply.Params.Text)
		case "error":
			f.t.Fatalf("%s: %s", method, reply.Message)
		default:
			return reply.Result
		}
	}
}

func (f *firefox) evaluate(expression string) string {
	f.t.Helper()
	reply := f.call("script.evaluate", bidi{
		"expression": expression, "target": bidi{"context": f.context}, "awaitPromise": false,
	})
	if reply.ExceptionDetails != nil {
		f.t.Fatalf("%s: %s", expression, reply.ExceptionDetails.Text)
	}
	return reply.Result.Value
}

func (f *firefox) resize(width, height int, _ bool) {
	f.call("browsingContext.setViewport", bidi{
		"context": f.context, "viewport": bidi{"width": width, "height": height},
	})
}

func (f *firefox) perform(sources ...bidi) {
	f.t.Helper()
	f.call("input.performActions", bidi{"context": f.context, "actions": sources})
}

func (f *firefox) press(key string, shift bool) {
	const shiftKey = "\ue008"
	named := map[string]string{
		"Tab": "\ue004", "Enter": "\ue006", "Escape": "\ue00c", "ArrowLeft": "\ue012", "ArrowRight": "\ue014",
		"ArrowDown": "\ue015",
	}
	key = cmp.Or(named[key], key)
	actions := []bidi{{"type": "keyDown", "value": key}, {"type": "keyUp", "value": key}}
	if shift {
		actions = []bidi{
			{"type": "keyDown", "value": shiftKey}, actions[0], actions[1], {"type": "keyUp", "value": shiftKey},
		}
	}
	f.perform(bidi{"type": "key", "id": "keys", "actions": actions})
}

func (f *firefox) touch(paths ...[]htmlPoint) {
	f.t.Helper()
	var fingers []bidi
	for finger, path := range paths {
		var actions []bidi
		for step, point := range path {
			actions = append(actions, bidi{"type": "pointerMove", "x": int(point.x + 0.5), "y": int(point.y + 0.5)})
			if step == 0 {
				actions = append(actions, bidi{"type": "pointerDown", "button": 0})
			}
		}
		fingers = append(fingers, bidi{
			"type": "pointer", "id": fmt.Sprint("finger", finger), "parameters": bidi{"pointerType": "touch"},
			"actions": append(actions, bidi{"type": "pointerUp", "button": 0}),
		})
	}
	f.perform(fingers...)
}
