package e2e

import (
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func hostRows(lab *harness.Lab) string {
	lab.T.Helper()
	return lab.Run("gpureport", "sql", "--format", "csv", "FROM host ORDER BY recording_id, seq").Stdout
}

func TestTheHostStreamGoesWhereItsRecordingGoes(t *testing.T) {
	lab := newLab(t, twoCards).With("GPUWRAP_INTERVAL=300ms")
	lab.Run("gpuwrap", "--run", "sealed", "--", "sleep", "1")
	noGPU := lab.With("CUDA_VISIBLE_DEVICES=-1")
	wrapper := noGPU.Start("gpuwrap", "--run", "killed", "--", "sh", "-c", "while :; do :; done")
	lab.Await("host rows of a rank with no GPU", func() bool {
		return lab.Number("count(*) FROM host WHERE run_name = 'killed' AND job_cpu_pct > 0 AND job_rss_mib > 0") >= 2
	})
	killEverything(wrapper)
	lab.Await("the kill", func() bool { return lab.Show("killed").State == "killed" })

	unlike := lab.Number(`count(*) FROM samples s LEFT JOIN host h USING (recording_id, seq, collected_at, node, run_id)
		WHERE h.duration_s IS NULL OR (s.job_cpu_pct, s.job_rss_mib, s.job_read_mbps)
			IS DISTINCT FROM (h.job_cpu_pct, h.job_rss_mib, h.job_read_mbps)`)
	gpuRows := lab.Number("count(*) FROM samples WHERE run_name = 'sealed'")
	if unlike != 0 || gpuRows == 0 || lab.Number("count(*) FROM samples") != gpuRows {
		t.Errorf("%g of %g GPU rows differ from their host row:\n%s", unlike, gpuRows, hostRows(lab))
	}
	mean := lab.Number("weighted_mean(job_cpu_pct, duration_s) FROM host WHERE run_name = 'killed'")
	harness.Near(t, "the rank's CPU use",
		new(lab.Number("max(job_cpu_pct) FROM ranks WHERE gpu_count = 0")), mean, 1e-6)

	want := hostRows(lab)
	check := func(step string, lab *harness.Lab) {
		if got := hostRows(lab); got != want {
			t.Errorf("after %s:\n%s\nbefore:\n%s", step, got, want)
		}
	}
	lab.Run("find", lab.Store, "-type", "f", "-exec", "touch", "-d", "1 hour ago", "{}", "+")
	wantCompacted(lab, compacted{Runs: 2, Files: 2, Journals: 1})
	check("compact", lab)
	if seen := lab.Number("count(*) FROM read_parquet('" + lab.Store + "/*/date=*/*.parquet')"); seen != gpuRows {
		t.Errorf("a Parquet reader sees %g rows, and there are %g GPU rows", seen, gpuRows)
	}
	copied := lab.Elsewhere("copy")
	copied.Run("gpureport", "pull", "file://"+lab.Store)
	check("pull", copied)
}
