//go:build spark

package spark

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

const master = "spark://127.0.0.1:7077"

// startSpark starts a master and two workers of one core each, in a network namespace of their own.
func startSpark(lab *harness.Lab) *harness.Lab {
	bin := filepath.Dir(harness.Tool(lab.T, "spark", "spark-submit"))
	lab.Write("conf/spark-defaults.conf",
		"spark.master "+master+"\nspark.cores.max 2\nspark.scheduler.minRegisteredResourcesRatio 1\n"+
			"spark.scheduler.maxRegisteredResourcesWaitingTime 5m\nspark.sql.shuffle.partitions 4\n"+
			"spark.ui.enabled false\n"+
			"spark.driver.host 127.0.0.1\nspark.executor.extraJavaOptions -XX:TieredStopAtLevel=1\n"+
			"spark.driver.extraJavaOptions -XX:TieredStopAtLevel=1\n")
	spark := lab.With("PATH="+bin+":"+lab.Getenv("PATH"), "SPARK_LOCAL_IP=127.0.0.1", "SPARK_LOCAL_HOSTNAME=localhost",
		"SPARK_CONF_DIR="+lab.Path("conf"), "SPARK_LOCAL_DIRS="+lab.Path("scratch"),
		"SPARK_DAEMON_JAVA_OPTS=-XX:TieredStopAtLevel=1")
	harness.NeedRoot(lab.T)
	spark.Prefix = []string{"unshare", "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}
	// The lab's own Start would give up on them too soon for a busy machine.
	daemon := func(log, ready string, args ...string) {
		command := spark.Command(append([]string{"sh", "-c", `exec spark-class "$@" >$0 2>&1`, log}, args...)...)
		command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
		harness.Must(lab.T, command.Start())
		lab.T.Cleanup(func() { _ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL); _ = command.Wait() })
		spark.Await(log+" to say "+ready, func() bool { return strings.Contains(lab.Read(log), ready) })
		spark.Prefix = []string{"nsenter", fmt.Sprintf("--net=/proc/%d/ns/net", command.Process.Pid), "--"}
	}
	daemon("master.log", "ALIVE", "org.apache.spark.deploy.master.Master", "--host", "127.0.0.1", "--port", "7077")
	for _, worker := range []string{"worker1", "worker2"} {
		daemon(worker+".log", "Successfully registered", "org.apache.spark.deploy.worker.Worker", "--cores", "1",
			"--memory", "1g", "--work-dir", lab.Path(worker), master)
	}
	return spark
}

// submit decodes what a job prints.
func submit[T any](spark *harness.Lab, args ...string) (result T) {
	spark.T.Helper()
	command, log := spark.Command(append([]string{"spark-submit"}, args...)...), &strings.Builder{}
	command.Stderr = log
	output, err := command.Output()
	if err != nil || json.Unmarshal(output, &result) != nil {
		spark.T.Fatalf("%q: %v\n%s\n%s", args, err, output, log.String()[max(0, log.Len()-4000):])
	}
	spark.T.Logf("Spark answered %q", args)
	return result
}

// busyWeeks has three users' runs on either side of a month's end, with all that makes totals more than plain sums.
func busyWeeks() (all []synth.Run) {
	for i := range 60 {
		run := synth.Steady(fmt.Sprint("slurm-lab-", i), 1+i%3, time.Duration(2+i%5)*time.Hour)
		run.User = []string{"ada", "bo", "cy"}[i%3]
		run.Account = []string{"physics", "vision", "", "vision"}[i%4]
		run.JobID = fmt.Sprint(i)
		// many overlap on n1
		run.Start, run.Interval, run.Noise = time.Date(2026, 2, 26, 0, i*150, 0, 0, time.UTC), time.Minute, 0.03
		switch i % 6 {
		case 0: // ends idle
			run.Nodes, run.Load = []string{"n1", "n2"}, func(_ int, t float64) synth.Load {
				return map[bool]synth.Load{true: synth.Busy, false: synth.Idle}[t < 4000]
			}
		case 1: // a hook saw it too
			hook := run
			hook.Source, hook.Start = record.SourceHook, run.Start.Add(-time.Minute)
			all = append(all, hook)
		case 2: // requeued
			again := run
			again.Attempt, again.Start = 1, run.Start.Add(9*time.Hour)
			all = append(all, again)
		case 3, 4: // slices of one card
			run.Describe = func(gpu int, facts *record.GPU) {
				facts.UUID, facts.ParentUUID = fmt.Sprint("MIG-", i%6, gpu), "GPU-sliced"
			}
		case 5: // no power, and a gap
			run.Columns = synth.UtilOnly
			run.Nodes = []string{"n3"}
			run.Load = func(_ int, t float64) synth.Load { return synth.Load{Util: 20, Unread: t > 600 && t < 1800} }
		}
		all = append(all, run)
	}
	return all
}

type usage struct {
	Key      string
	Runs     int      `json:"run_count"`
	Held     *float64 `json:"gpu_seconds"`
	Measured *float64 `json:"measured_gpu_seconds"`
	Util     *float64 `json:"gpu_util_pct"`
	Lost     *float64 `json:"lost_gpu_seconds"`
	Energy   *float64 `json:"energy_j"`
}

type fleet struct {
	Total  usage
	Groups []usage
	Notes  []string
}

func wantUsage(t *testing.T, got, want usage) {
	t.Helper()
	if got.Runs != want.Runs {
		t.Errorf("%q: %d runs, want %d", want.Key, got.Runs, want.Runs)
	}
	for name, pair := range map[string][2]*float64{
		"held": {got.Held, want.Held}, "measured": {got.Measured, want.Measured},
		"utilization": {got.Util, want.Util}, "lost": {got.Lost, want.Lost}, "energy": {got.Energy, want.Energy},
	} {
		if pair[1] != nil {
			harness.Near(t, want.Key+" "+name, pair[0], *pair[1], 1e-9)
		} else if pair[0] != nil {
			t.Errorf("%q: %s is %g, want it unknown", want.Key, name, *pair[0])
		}
	}
}

func TestSparkGivesFleetsTotals(t *testing.T) {
	lab := harness.New(t, "cards 2 h100\n").With("GPUWRAP_REPORT_CONFIG=" + os.DevNull)
	for _, run := range busyWeeks() {
		harness.Must(t, run.Write(lab.Store))
	}
	lab.Run("gpuwrap", "--interval", "50ms", "--", "sleep", "0.5")
	cases := [][]string{{"--by", "account"}, {"--by", "node", "--since", "2026-02-27T10:17", "--until", "2026-03-01"}}
	var wanted []fleet
	for _, flags := range cases { // from the rows, before there are any summaries
		wanted = append(wanted,
			harness.JSON[fleet](lab, append([]string{"gpureport", "fleet", "--format", "json"}, flags...)...))
	}
	harness.Contains(t, fmt.Sprint(wanted[0].Notes), "Runs shared GPUs", "no reading of power")
	rows := lab.Numbers("SELECT count(*) AS rows, sum(energy_j) AS joules, " +
		"count(*) FILTER (run_id = 'slurm-lab-12') AS one FROM samples")
	lab.Run("gpureport", "compact")

	spark := startSpark(lab)
	for i, flags := range cases {
		got, want := submit[fleet](spark, append(
			[]string{filepath.Join(harness.Root(), "contrib/spark/fleet.py"), lab.Store}, flags...)...), wanted[i]
		wantUsage(t, got.Total, want.Total)
		if len(got.Groups) != len(want.Groups) || len(want.Groups) < 3 || *want.Total.Lost == 0 {
			t.Fatalf("%q: got %+v, want %+v", flags, got, want)
		}
		for _, group := range want.Groups {
			at := slices.IndexFunc(got.Groups, func(other usage) bool { return other.Key == group.Key })
			if at < 0 {
				t.Fatalf("%q: no group %q", flags, group.Key)
			}
			wantUsage(t, got.Groups[at], group)
		}
	}
	for _, worker := range []string{"worker1", "worker2"} {
		logs, _ := filepath.Glob(lab.Path(worker + "/app-*/*/stderr"))
		if !strings.Contains(lab.Run(append([]string{"cat", os.DevNull}, logs...)...).Stdout, "Finished task") {
			t.Errorf("%s ran no task", worker)
		}
	}

	// The samples are a plain dataset too, and a user's directory has the column date.
	got := submit[map[string]*float64](spark, lab.Write("samples.py", `import json, sys
from pyspark.sql import SparkSession
read = SparkSession.builder.getOrCreate().read
totals = read.parquet(sys.argv[1] + "/*/date=*").selectExpr("count(*) AS rows",
    "sum(energy_j) AS joules").first().asDict()
print(json.dumps(totals | {"one": read.parquet(sys.argv[1] + "/ada")
    .where("date = '2026-02-27' AND run_id = 'slurm-lab-12'").count()}))
`), lab.Store)
	for name, want := range rows {
		harness.Near(t, name, got[name], *want, 1e-9)
	}
}
