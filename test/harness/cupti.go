package harness

import (
	"fmt"
	"path/filepath"
	"testing"
)

// CUPTISimulatorDir holds cuda-job and its mock driver, and in cupti/ the mock CUPTI.
func CUPTISimulatorDir(t testing.TB) string {
	t.Helper()
	build(t, "cupti-simulator")
	return filepath.Join(Root(), "build", "cuptisim")
}

// WithCUDA returns the same lab with cuda-job on PATH. If cupti is a directory, the job finds its CUPTI there.
func (l *Lab) WithCUDA(cupti string) *Lab {
	return l.With("PATH="+l.Getenv("PATH")+":"+CUPTISimulatorDir(l.T),
		"LD_LIBRARY_PATH="+cupti+":"+l.Getenv("LD_LIBRARY_PATH"))
}

// WithMockCUPTI is WithCUDA for the mock.
func (l *Lab) WithMockCUPTI() *Lab { return l.WithCUDA(filepath.Join(CUPTISimulatorDir(l.T), "cupti")) }

// WantSteps fails the test unless the kernels stream has so many of cuda-job's steps, and nothing else.
func WantSteps(l *Lab, steps int) {
	l.T.Helper()
	const query = `SELECT name, class, sum(count) AS count, round(sum(time_s) * 1e6) AS time_us,
		round(sum(wall_s) * 1e6) AS wall_us FROM kernels GROUP BY ALL ORDER BY name`
	type row struct {
		Name, Class string
		Count       float64
		TimeUS      float64 `json:"time_us"`
		WallUS      float64 `json:"wall_us"`
	}
	n := float64(steps)
	got, want := JSON[[]row](l, "gpureport", "sql", "--format", "json", query), []row{
		{"Memcpy HtoD", "copy", n, 50 * n, 50 * n},
		{"Memcpy PtoP", "copy", n, 20 * n, 20 * n},
		{"Memset", "copy", n, 10 * n, 10 * n},
		{"ncclDevKernel_AllReduce_Sum_f32_RING_LL", "communication", n, 300 * n, 200 * n},
		{"void at::gemm<128>(float*)", "compute", n, 400 * n, 400 * n},
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		l.T.Errorf("the kernels are\n%v, and should be\n%v", got, want)
	}
}
