package record

import (
	"fmt"
	"strings"
)

// firstCauses tell the cause of an event from before there were any. The first entry that fits counts.
// The words are those of the files, so they must not follow today's messages.
var firstCauses = []struct {
	kind, words string
	cause       Cause
}{
	{EventDriver, " cannot be read: ", CauseOpenFailed},
	{EventDriver, "the driver is left alone", CauseDriverAbandoned},
	{EventDriver, "the agent let go", CauseDriverReleased},
	{EventDriver, "", CauseDriverFailed},
	{EventGap, "the GPU is lost", CauseGPULost},
	{EventGap, "readings resumed", CauseReadingsResumed},
	{EventGap, "", CauseNoReadings},
	{EventSensor, "older memory query", CauseOldMemoryQuery},
	{EventSensor, "", CauseSensorFailed},
	{EventEnergy, "was reset", CauseEnergyReset},
	{EventEnergy, "is frozen", CauseEnergyFrozen},
	{EventEnergy, "jumped", CauseEnergyJumped},
	{EventEnergy, "fell behind", CauseEnergyBehind},
	{EventEnergy, "", CauseEnergyDisagrees},
	{EventXid, "", CauseXid},
	{EventRecorder, "the recorder died", CauseRecorderRestarted},
	{EventRecorder, "the agent was restarted", CauseAgentRestarted},
	{EventRecorder, "events are kept", CauseTooManyEvents},
	{EventStorage, "the store works again", CauseStoreRecovered},
	{EventStorage, "", CauseStoreFailed},
	{EventPod, "to be restarted", CauseContainerRestarted},
	{EventPod, "the node restarted", CauseNodeRestarted},
	{EventPod, "named the pod's owner", CauseOwnerLearned},
	{EventPod, "", CausePodEnded},
	{EventGuard, "GPUs may have been hung", CauseGuardDoubt},
	{EventGuard, "GPUs have been idle", CauseGuardIdle},
	{EventGuard, "GPUs have been hung", CauseGuardHang},
	{EventGuard, "", CauseGuardFault},
	{EventImport, "", CauseImportNote},
}

// Upgrade brings facts that were read from a file up to date, since earlier releases masked less,
// and gave events no cause. It is the only reader of an event's message.
func (f *Facts) Upgrade() {
	f.Mask()
	for i := range f.Events {
		if f.Events[i].Cause == "" {
			f.Events[i].inferCause()
		}
	}
}

func (e *Event) inferCause() {
	e.Cause = CauseUnknown
	for _, first := range firstCauses {
		if e.Kind == first.kind && strings.Contains(e.Message, first.words) {
			e.Cause = first.cause
			break
		}
	}
	if e.Cause != CauseOpenFailed {
		return
	}
	if _, err := fmt.Sscanf(e.Message, "GPU %d cannot be read", &e.GPUIndex); err != nil {
		e.Cause = CauseDriverFailed
	}
}
