package record

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// Cause says why an event happened. The values are stored.
type Cause string

// The causes of events. The table below describes each.
const (
	CauseDriverFailed       Cause = "driver_failed"
	CauseOpenFailed         Cause = "open_failed"
	CauseDriverAbandoned    Cause = "driver_abandoned"
	CauseDriverReleased     Cause = "driver_released"
	CauseNoReadings         Cause = "no_readings"
	CauseGPULost            Cause = "gpu_lost"
	CauseReadingsResumed    Cause = "readings_resumed"
	CauseSensorFailed       Cause = "sensor_failed"
	CauseImpossibleReading  Cause = "impossible_reading"
	CauseOldMemoryQuery     Cause = "old_memory_query"
	CauseEnergyReset        Cause = "energy_reset"
	CauseEnergyFrozen       Cause = "energy_frozen"
	CauseEnergyJumped       Cause = "energy_jumped"
	CauseEnergyBehind       Cause = "energy_behind"
	CauseEnergyDisagrees    Cause = "energy_disagrees"
	CauseXid                Cause = "xid"
	CauseRecorderRestarted  Cause = "recorder_restarted"
	CauseAgentRestarted     Cause = "agent_restarted"
	CauseTooManyEvents      Cause = "too_many_events"
	CauseStoreFailed        Cause = "store_failed"
	CauseStoreRecovered     Cause = "store_recovered"
	CauseContainerRestarted Cause = "container_restarted"
	CausePodEnded           Cause = "pod_ended"
	CauseNodeRestarted      Cause = "node_restarted"
	CauseOwnerLearned       Cause = "owner_learned"
	CauseGuardIdle          Cause = "guard_idle"
	CauseGuardHang          Cause = "guard_hang"
	CauseGuardNoProgress    Cause = "guard_no_progress"
	CauseGuardDoubt         Cause = "guard_doubt"
	CauseGuardFault         Cause = "guard_fault"
	CauseTraceNoCUPTI       Cause = "trace_no_cupti"
	CauseTraceUnknownCUPTI  Cause = "trace_unknown_cupti"
	CauseTraceOtherProfiler Cause = "trace_other_profiler"
	CauseTraceBufferFull    Cause = "trace_buffer_full"
	CauseTraceFailed        Cause = "trace_failed"
	CauseTraceEmpty         Cause = "trace_empty"
	CauseImportNote         Cause = "import_note"
	CauseUnknown            Cause = "unknown"
)

type causeInfo struct {
	cause Cause
	kind  string
	// repeats is set for what can happen many times. Of the rest, a recording keeps equal events once.
	repeats bool
	// meaning names the fields that the cause has.
	meaning string
	message func(Event) string
}

const once, repeats = false, true

// causes drives events' kinds and messages, and docs/format.md.
var causes = []causeInfo{
	{CauseDriverFailed, EventDriver, once, "The driver is missing, fails or does not answer: `detail`", detail},
	{CauseOpenFailed, EventDriver, once, "The card `gpu_index` cannot be read: `detail`", func(e Event) string {
		return fmt.Sprintf("GPU %d cannot be read: %s", e.GPUIndex, e.Detail)
	}},
	{CauseDriverAbandoned, EventDriver, once, "The driver crashed the recorder too often",
		fixed("the driver is left alone from here on, so there are no more readings")},
	{CauseDriverReleased, EventDriver, once, "The agent was asked to let go of the driver",
		fixed("the agent let go of the GPU driver on request, which leaves a gap")},

	{CauseNoReadings, EventGap, repeats, "A gap begins: `detail`", noReadings},
	{CauseGPULost, EventGap, repeats, "A gap begins, as the driver has lost the card: `detail`", noReadings},
	{CauseReadingsResumed, EventGap, repeats, "A gap of `seconds` ends", func(e Event) string {
		return "readings resumed after a gap of " + text.Duration(e.Seconds)
	}},

	{CauseSensorFailed, EventSensor, once, "The sensor `subject` fails: `detail`", func(e Event) string {
		return fmt.Sprintf("the %s reading failed: %s; it is NULL until it returns", e.Subject, e.Detail)
	}},
	{CauseImpossibleReading, EventSensor, once, "The column `subject` read `value`, which cannot be true",
		impossibleReading},
	{CauseOldMemoryQuery, EventSensor, once, "The driver has only the older memory query",
		fixed("this driver has only the older memory query, so mem_used_mib may include its reservation")},

	{CauseEnergyReset, EventEnergy, once, "The energy counter fell",
		fixed("the energy counter was reset; energy is integrated from power across the reset")},
	{CauseEnergyFrozen, EventEnergy, once, "The counter stands still",
		fixed("the energy counter is frozen; energy is integrated from power meanwhile")},
	{CauseEnergyJumped, EventEnergy, once, "The counter gained more than the card can use",
		fixed("the energy counter jumped by more than the card can use; energy is integrated from power there")},
	{CauseEnergyBehind, EventEnergy, once, "The counter gained far less than power shows",
		fixed("the energy counter fell behind the power readings; energy is integrated from power there")},
	{CauseEnergyDisagrees, EventEnergy, once, "The counter gave `value` J, and power `expected` J", energyDisagrees},

	{CauseXid, EventXid, repeats, "The driver reported the Xid `code`", func(e Event) string {
		return XidMessage(e.Code)
	}},

	{CauseRecorderRestarted, EventRecorder, repeats, "The recorder died",
		fixed("the recorder died, perhaps in the GPU driver, and was restarted, which leaves a gap")},
	{CauseAgentRestarted, EventRecorder, repeats, "The node agent went on with the recording",
		fixed("the agent was restarted, which leaves a gap")},
	{CauseTooManyEvents, EventRecorder, once, "Later events are not kept",
		fixed(fmt.Sprintf("only the first %d events are kept", MaxEvents))},

	{CauseStoreFailed, EventStorage, once, "The store `subject` cannot be written: `detail`", func(e Event) string {
		return fmt.Sprintf("cannot write to the store %s: %s", e.Subject, e.Detail)
	}},
	{CauseStoreRecovered, EventStorage, once, "It can be written again", fixed("the store works again")},

	{CauseContainerRestarted, EventPod, once,
		"The container `subject` ended with `code` at `ended_at`, for the reason `detail`", containerRestarted},
	{CausePodEnded, EventPod, once, "The pod gave up its GPUs; `detail` has Kubernetes' words", func(e Event) string {
		return cmp.Or(e.Detail, "the pod gave up its GPUs, and the API server did not say how it ended")
	}},
	{CauseNodeRestarted, EventPod, once, "The pod's node restarted", fixed("the node restarted")},
	{CauseOwnerLearned, EventPod, once, "The pod goes on in its owner's run",
		fixed("the API server named the pod's owner, and another recording goes on")},

	{CauseGuardIdle, EventGuard, once,
		"After `seconds` idle, the guard took the step `action`, or would have but for `dry_run`. " +
			"`stop_at_s` is when it will stop the job",
		guardStep("the job's GPUs have been idle", "idle")},
	{CauseGuardHang, EventGuard, once, "Likewise, for a hang", guardStep("the job's GPUs have been hung", "hang")},
	{CauseGuardNoProgress, EventGuard, once, "Likewise, for marks of work that have stopped",
		guardStep("the job has reported no work", "no-progress")},
	{CauseGuardDoubt, EventGuard, once, "`seconds` that may be a hang or work: `detail`", guardDoubt},
	{CauseGuardFault, EventGuard, once, "The guard cannot do its job: `detail`", detail},

	{CauseTraceNoCUPTI, EventTrace, once, "`--trace` found no CUPTI in a process",
		fixed(notTraced + "libcupti was not found; set CUDA_HOME, or add its folder to LD_LIBRARY_PATH")},
	{CauseTraceUnknownCUPTI, EventTrace, once, "CUPTI has the API version `code`, or lacks the function `subject`",
		unknownCUPTI},
	{CauseTraceOtherProfiler, EventTrace, once, "Another profiler is there, as the variable or command `subject` shows",
		otherProfiler},
	{CauseTraceBufferFull, EventTrace, once, "Records came faster than they could be summed",
		fixed("kernel tracing stands down, since its buffer is full; that window is left out. Try a shorter one")},
	{CauseTraceFailed, EventTrace, once, "CUPTI gave the error `code`, or tracing could not start: `detail`",
		traceFailed},
	{CauseTraceEmpty, EventTrace, once, "The job ended with nothing traced",
		fixed("--trace got no window with a kernel in it: the job launched none then, was killed first, " +
			"or does not run CUDA where it sees CUDA_INJECTION64_PATH and that file")},

	{CauseImportNote, EventImport, once, "What an import assumed or skipped: `detail`", detail},
}

func (c Cause) info() causeInfo {
	at := slices.IndexFunc(causes, func(info causeInfo) bool { return info.cause == c })
	if at < 0 {
		return causeInfo{cause: c, kind: EventRecorder, message: detail}
	}
	return causes[at]
}

func fixed(message string) func(Event) string { return func(Event) string { return message } }

func detail(e Event) string { return e.Detail }

func noReadings(e Event) string { return "no readings: " + e.Detail }

func impossibleReading(e Event) string {
	metric, _ := MetricNamed(e.Subject)
	return fmt.Sprintf("%s had an impossible reading, %.10g %s; such readings are left out",
		e.Subject, e.Value, Metrics[metric].Unit)
}

func energyDisagrees(e Event) string {
	return fmt.Sprintf("the energy counter gave %.0f J where integrated power gives %.0f J; the counter is used",
		e.Value, e.Expected)
}

func containerRestarted(e Event) string {
	return fmt.Sprintf("container %s ended at %s with exit code %d (%s), to be restarted",
		e.Subject, e.EndedAt.UTC().Format(time.RFC3339), e.Code, cmp.Or(e.Detail, "no reason given"))
}

// The guard's actions that are not named for the signal that they send.
const (
	ActionWarn = "warn"
	ActionTerm = "term"
)

func guardStep(state, trigger string) func(Event) string {
	return func(e Event) string {
		line := fmt.Sprintf("%s for %s (--on-%s)", state, text.Duration(e.Seconds), trigger)
		signal := "SIG" + strings.ToUpper(e.Action)
		switch {
		case e.Action == ActionTerm && e.DryRun:
			return line + "; dry run: it would be stopped now"
		case e.Action == ActionTerm:
			return line + "; stopping it"
		case e.Action != ActionWarn && e.DryRun:
			return line + "; dry run: it would get " + signal + " now"
		case e.Action != ActionWarn:
			return line + "; sending " + signal
		case e.StopAtS > 0:
			return line + "; it will be stopped at " + text.Duration(e.StopAtS)
		default:
			return line
		}
	}
}

func guardDoubt(e Event) string {
	return fmt.Sprintf("the job's GPUs may have been hung for %s (--on-hang); "+
		"it gets no signal, since the guard cannot tell this from work: %s", text.Duration(e.Seconds), e.Detail)
}
