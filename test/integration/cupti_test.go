//go:build integration

package integration

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// nvidiaCUPTI gives the folder with NVIDIA's include/ and lib/.
func nvidiaCUPTI(t *testing.T, environment string) string {
	cache, _ := os.UserCacheDir()
	tools := cmp.Or(os.Getenv("GPUWRAP_TOOLS"), filepath.Join(cache, "gpuwrap-tools"))
	found, _ := filepath.Glob(filepath.Join(tools, environment, "targets/*/include/cupti.h"))
	if len(found) == 0 {
		harness.Missing(t, "NVIDIA's CUPTI (scripts/install-tools "+environment+")")
	}
	return filepath.Dir(filepath.Dir(found[0]))
}

// checkHeaders compiles cupti_abi.h against NVIDIA's headers, and gives their API version and sizes of records.
func checkHeaders(lab *harness.Lab, cupti string) (version, sizes string) {
	header, err := os.ReadFile(cupti + "/include/cupti_activity.h")
	harness.Must(lab.T, err)
	compile := []string{
		"cc", "-o", lab.Path("headers"), "-I" + cupti + "/include", "-I" + harness.Root() + "/internal/sampler/cupti",
		harness.Root() + "/test/cuptisim/headers.c",
	}
	for macro, name := range map[string]string{
		"KERNEL": "Kernel", "COPY": "Memcpy", "PEER_COPY": "MemcpyPtoP", "SET": "Memset",
	} {
		types := regexp.MustCompile(`} (CUpti_Activity`+name+`\d+);`).FindAllSubmatch(header, -1)
		compile = append(compile, "-D"+macro+"="+string(types[len(types)-1][1]))
	}
	lab.Run(compile...)
	version, sizes, _ = strings.Cut(lab.Run(lab.Path("headers")).Stdout, "\n")
	return version, sizes
}

func TestNVIDIAsCUPTIWalksTheMocksBuffers(t *testing.T) {
	t.Parallel()
	cupti := nvidiaCUPTI(t, "cupti12")
	lab := harness.New(t, "cards 1 h100\n").WithMockCUPTI()
	version, sizes := checkHeaders(lab, cupti)
	lab = lab.With("CUPTISIM_REAL="+cupti+"/lib/libcupti.so.12", "CUPTISIM_VERSION="+version, "CUPTISIM_SIZES="+sizes)
	job := strings.Fields("gpuwrap --trace 1s/1500ms -- cuda-job init steps=5000 steps=10 unfinished incomplete")
	lab.Run(job...)
	harness.WantSteps(lab, 5010)
}

func TestTheNewestCUPTIHasTheSameRecords(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 1 h100\n").WithMockCUPTI()
	version, _ := checkHeaders(lab, nvidiaCUPTI(t, "cupti13"))
	lab.With("CUPTISIM_VERSION=" + version).Run(strings.Fields("gpuwrap --trace 1m/1m -- cuda-job init steps=3")...)
	harness.WantSteps(lab, 3)
}

func TestNVIDIAsCUPTIWithNoDriverLeavesTheJobAlone(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 1 h100\n").WithCUDA(nvidiaCUPTI(t, "cupti12") + "/lib")
	result := lab.Run(strings.Fields("gpuwrap --trace 1s/1m -- cuda-job init alone")...)
	harness.Contains(t, result.Stderr, "kernels are not traced: CUPTI gave error")
}
