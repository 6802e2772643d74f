package labels

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
)

func TestKubernetesAcceptsEveryValue(t *testing.T) {
	valid := regexp.MustCompile(`^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$`)
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Repeat(rapid.OneOf(rapid.String(), rapid.StringMatching(`[a ._\n-]*`)).Draw(t, "text"),
			rapid.IntRange(1, 30).Draw(t, "times"))
		suffix := rapid.SampledFrom([]string{"", "-MIG-1g.10gb-SHARED"}).Draw(t, "suffix")
		if got := value(text, suffix); !valid.MatchString(got) || !strings.HasSuffix("-"+got, suffix) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestFamilies(t *testing.T) {
	for capability, want := range map[int]string{
		61: "pascal", 72: "volta", 75: "turing", 87: "ampere", 89: "ada-lovelace", 103: "blackwell", 110: "undefined",
	} {
		if got := family(capability/10, capability%10); got != want {
			t.Errorf("%d is %s, want %s", capability, got, want)
		}
	}
}

func TestProfileOfASliceWithNoName(t *testing.T) {
	for _, test := range []struct {
		cardMiB uint64
		slice   gpu.SliceFacts
		want    string
	}{
		{40960, gpu.SliceFacts{MemoryMiB: 4864, GPUInstanceSlices: 1, ComputeSlices: 1}, "1g.5gb"},
		{81559, gpu.SliceFacts{MemoryMiB: 40448, GPUInstanceSlices: 3, ComputeSlices: 2}, "2c.3g.40gb"},
		{0, gpu.SliceFacts{MemoryMiB: 4864, GPUInstanceSlices: 1, ComputeSlices: 1}, ""},
	} {
		if got := profileOf(test.slice, test.cardMiB<<20); got != test.want {
			t.Errorf("%+v is %q, want %q", test.slice, got, test.want)
		}
	}
}
