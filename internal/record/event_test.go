package record

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
)

func TestEventsOfFormat1GetTheirCause(t *testing.T) {
	for _, c := range []struct {
		kind, message string
		want          Cause
		index         int
	}{
		{"driver", "GPU 3 cannot be read: the GPU is lost (NVML error 15)", CauseOpenFailed, 3},
		{"driver", "the list of cards cannot be read: timed out", CauseDriverFailed, 0},
		{"driver", "the driver is left alone from here on, so there are no more readings", CauseDriverAbandoned, 0},
		{"gap", "no readings: the GPU is lost (NVML error 15)", CauseGPULost, 0},
		{"gap", "no readings: the driver does not answer", CauseNoReadings, 0},
		{"gap", "readings resumed after a gap of 2.3s", CauseReadingsResumed, 0},
		{"sensor", "the power reading failed: the GPU is lost; it is NULL until it returns", CauseSensorFailed, 0},
		{"xid", "Xid 79", CauseXid, 0},
		{"guard", "the job's GPUs have been hung for 10m (--on-hang); stopping it", CauseGuardHang, 0},
		{"guard", "the guard does nothing while rank 1 has no recording", CauseGuardFault, 0},
		{"pod", "the node restarted", CauseNodeRestarted, 0},
		{"weather", "rain", CauseUnknown, 0},
	} {
		var facts Facts
		stored := fmt.Sprintf(`{"events":[{"kind":%q,"message":%q}]}`, c.kind, c.message)
		if err := json.Unmarshal([]byte(stored), &facts); err != nil {
			t.Fatal(err)
		}
		facts.Upgrade()
		want := Event{Kind: c.kind, Cause: c.want, GPUIndex: c.index, Message: c.message}
		if facts.Events[0] != want {
			t.Errorf("got %+v, want %+v", facts.Events[0], want)
		}
	}
}

func TestAStoredCauseOutranksTheMessage(t *testing.T) {
	event := Event{Cause: CauseNoReadings, Detail: "a script said that the GPU is lost"}.Worded()
	facts := Facts{Events: []Event{event}}
	facts.Upgrade()
	if facts.Events[0] != event || event.Kind != EventGap {
		t.Errorf("%+v", facts.Events[0])
	}
}

func TestEveryCauseIsWordedAndStored(t *testing.T) {
	seen := map[Cause]bool{}
	for _, info := range causes {
		event := Event{
			Cause: info.cause, Subject: "power_w", Value: math.Inf(1), Action: "usr1", Detail: "why",
		}.Worded()
		encoded, err := json.Marshal(event)
		var read Event
		if err == nil {
			err = json.Unmarshal(encoded, &read)
		}
		worded := event.Message != "" && !strings.Contains(event.Message, "%!")
		if err != nil || read != event || !worded || seen[info.cause] {
			t.Errorf("%+v is read as %+v: %v", event, read, err)
		}
		seen[info.cause] = true
	}
}

func TestAddEventDropsRepeatsAndKeepsToTheLimit(t *testing.T) {
	var facts Facts
	failed := Event{At: 1, Cause: CauseStoreFailed, Subject: "/runs", Detail: "refused token=hunter2hunter2"}
	first := facts.AddEvent(failed)
	failed.At = 2
	again := facts.AddEvent(failed)
	if !first || again || strings.Contains(fmt.Sprint(facts.Events), "hunter2") {
		t.Errorf("%+v", facts.Events)
	}
	for range 2 * MaxEvents {
		facts.AddEvent(Event{Cause: CauseXid, Code: 13})
	}
	if len(facts.Events) != MaxEvents+1 || facts.Events[MaxEvents].Cause != CauseTooManyEvents {
		t.Errorf("%d events end with %+v", len(facts.Events), facts.Events[len(facts.Events)-1])
	}
}
