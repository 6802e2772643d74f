package series

import (
	"math"
	"regexp"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Idle cards with a CUDA context, and cards that spin, draw up to about 35 W of 70 (T4), 100 of 400 (A100),
// 120 of 350 (RTX 3090), 150 of 700 (H100) and 250 of 1,000 (B200). RestingW is a line above those.
const restingShare, restingBaseW = 0.27, 25

// RestingW is the most that a card with this power limit draws while it does no work.
func RestingW(limitW float64) float64 { return restingBaseW + restingShare*limitW }

// usualLimits are for logs that name the card and give no limit. Each is the highest of its family.
var usualLimits = []struct {
	model *regexp.Regexp
	watts float64
}{
	{regexp.MustCompile(`\b(G?B300|MI35[05]X)\b`), 1400},
	{regexp.MustCompile(`\b(G?B200|GH200)\b`), 1200},
	{regexp.MustCompile(`\bMI325X\b`), 1000},
	{regexp.MustCompile(`\bMI300X\b`), 750},
	{regexp.MustCompile(`\bH(100|200|800)\b`), 700},
	{regexp.MustCompile(`\b(RTX 5090|RTX PRO 6000)\b`), 600},
	{regexp.MustCompile(`\b(RTX [345]0\d0|H20)\b`), 450},
	{regexp.MustCompile(`\bA[18]00\b`), 400},
	{regexp.MustCompile(`\b(L40S?|V100S?)\b`), 350},
	{regexp.MustCompile(`\b(A40|A10G|A[456]000|P100|P40|MI100|MI210|[GR]TX [12]0\d0)\b`), 300},
	{regexp.MustCompile(`\b(A10|A30|K80)\b`), 165},
	{regexp.MustCompile(`\bGB10\b`), 140},
	{regexp.MustCompile(`\b(T4|L4|P4|A2)\b`), 75},
}

// UsualLimitW is the power limit that a card was made for, which a lowered limit does not change. It is NaN if
// neither the card's facts nor its name tell.
func UsualLimitW(gpu *record.GPU) float64 {
	if gpu.DefaultPowerLimitW != nil && *gpu.DefaultPowerLimitW > 0 {
		return *gpu.DefaultPowerLimitW
	}
	for _, usual := range usualLimits {
		if usual.model.MatchString(gpu.Name) {
			return usual.watts
		}
	}
	return math.NaN()
}

// LimitW is the card's default power limit, or else the highest that was read, or else that of its model, or NaN.
func (t *Track) LimitW() float64 {
	if read := t.Peak(PowerLimit); t.DefaultPowerLimitW == nil && read > 0 {
		return read
	}
	return UsualLimitW(&t.GPU.GPU)
}

// The first die of an MI250 reports the power of both, and an APU's power includes its CPU.
var sharesPower = regexp.MustCompile(`\b(MI250X?|MI300A)\b`)

// A card of which nothing is known may be the largest that has its memory.
const (
	smallCardMiB, largeCardMiB                      = 50 << 10, 150 << 10
	smallCardLimitW, unknownLimitW, largeCardLimitW = 450, 700, 1400
)

// WorkingW is the power above which a GPU is surely at work. It is +Inf where the power is not the GPU's alone.
// The limit and the size of memory may be NaN.
func WorkingW(gpu *record.GPU, limitW, memoryMiB float64) float64 {
	switch {
	case gpu.ParentUUID != "" || sharesPower.MatchString(gpu.Name):
		return math.Inf(1)
	case limitW > 0:
		return RestingW(limitW)
	case memoryMiB > largeCardMiB:
		return RestingW(largeCardLimitW)
	case memoryMiB > 0 && memoryMiB < smallCardMiB:
		return RestingW(smallCardLimitW)
	default:
		return RestingW(unknownLimitW)
	}
}

// A context raises an idle card's power to at most twice what it was, and this much more.
const contextW = 100

// workingW is WorkingW, or less where the limit is a guess and the card was seen to draw much less.
func (t *Track) workingW() float64 {
	watts := WorkingW(&t.GPU.GPU, t.LimitW(), t.Peak(MemTotal))
	if t.DefaultPowerLimitW != nil || t.Values[PowerLimit] != nil || math.IsInf(watts, 1) {
		return watts
	}
	for _, power := range t.Values[Power] {
		if power > 0 {
			watts = min(watts, 2*float64(power)+contextW)
		}
	}
	return watts
}
