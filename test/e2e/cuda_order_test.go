package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// oneDeviceCUDA stands in for a CUDA that shows only the GPU whose UUID is in FASTEST.
const oneDeviceCUDA = `#include <stdio.h>
#include <stdlib.h>
int cuInit(unsigned flags) { return getenv("FASTEST") ? 0 : 100; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetUuid_v2(unsigned char *uuid, int device) {
  for (int i = 0; i < 16; i++) sscanf(getenv("FASTEST") + 2 * i, "%2hhx", &uuid[i]);
  return 0;
}
`

func TestMixedCardsFollowCUDAsOrder(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 1 t4\ncards 1 h100\nphase all 1 util=50").With("NVMLSIM_NODE=n1",
		"GPUWRAP_INTERVAL=100ms")
	lab.Run("cc", "-shared", "-fPIC", "-o", "libcuda.so.1", lab.Write("cuda.c", oneDeviceCUDA))
	lab = lab.With("LD_LIBRARY_PATH=" + lab.Dir + ":" + lab.Getenv("LD_LIBRARY_PATH"))
	record := func(name string, variables ...string) (report harness.Report, uncertain bool) {
		job := lab.With(variables...).Start("gpuwrap", "--run", name, "--", "sh", "-c", harness.Until(name))
		lab.Await("the recording", func() bool {
			return lab.Try("gpureport", "show", name).Code == 0 && len(lab.Show(name).GPUs) > 0
		})
		lab.Write(name, "")
		job.Wait()
		report = lab.Show(name)
		return report,
			slices.ContainsFunc(report.Notes, func(note string) bool { return strings.Contains(note, "uncertain") })
	}

	byAddress, _ := record("by-address", "CUDA_VISIBLE_DEVICES=1", "CUDA_DEVICE_ORDER=PCI_BUS_ID")
	h100 := byAddress.GPUs[0].UUID
	fastest := "FASTEST=" + strings.NewReplacer("GPU", "", "-", "").Replace(h100)
	report, uncertain := record("fastest", "CUDA_VISIBLE_DEVICES=0", fastest)
	if len(report.GPUs) != 1 || report.GPUs[0].UUID != h100 || uncertain {
		t.Errorf("CUDA's GPU 0 is the H100, but gpuwrap recorded %v: %q", report.Cards(), report.Notes)
	}
	if report, uncertain := record("no-answer", "CUDA_VISIBLE_DEVICES=0"); !uncertain {
		t.Errorf("CUDA did not answer, yet the choice is certain: %q", report.Notes)
	}
}
