package slurmhook

import (
	"fmt"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/collect/slurmctl"
	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

func shown(reason, restarts, status string) string {
	return fmt.Sprintf("JobId=8 JobName=other\n   Requeue=1 Restarts=5 ExitCode=9:0\n\n"+
		"JobId=7 JobName=a ExitCode=1:0\n   JobState=COMPLETING Reason=%s Dependency=(null)\n"+
		"   Requeue=1 Restarts=%s BatchFlag=1 Reboot=0 ExitCode=%s\n   StdOut=/home/a b/out\n\n",
		reason, restarts, status)
}

func TestHowAJobEnded(t *testing.T) {
	for _, c := range []struct{ variable, shown, notice, want string }{
		{"SLURM_JOB_EXIT_CODE=768", "", "", "failed 3 "},
		{"SLURM_JOB_EXIT_CODE2=0:0", shown("None", "0", "0:0"), "", "completed 0 "},
		{"SLURM_JOB_EXIT_CODE2=0:0", shown("None", "0", "0:15"), "", "killed 143 cancelled"},
		{"SLURM_JOB_EXIT_CODE2=0:0", shown("None", "0", "0:0"), "cancelled", "killed unknown cancelled"},
		{"SLURM_JOB_EXIT_CODE2=0:0", shown("TimeLimit", "0", "0:0"), "", "killed unknown time_limit"},
		{"SLURM_JOB_EXIT_CODE2=0:0", shown("NodeDown", "0", "0:0"), "", "killed unknown node_failure"},
		{"SLURM_JOB_EXIT_CODE2=0:0", shown("None", "1", "0:0"), "", "killed unknown requeued"},
		{"SLURM_JOB_EXIT_CODE2=0:0", shown("None", "1", "0:0"), "preempted", "killed unknown preempted"},
	} {
		end := correct(*endOf(envdetect.ParseEnv([]string{c.variable})), slurmctl.ParseJob(c.shown, "7"), 0, c.notice)
		code := "unknown"
		if end.ExitCode != nil {
			code = fmt.Sprint(*end.ExitCode)
		}
		if got := fmt.Sprint(end.State(), " ", code, " ", end.Reason); got != c.want {
			t.Errorf("got %q, want %q, from %s and\n%s", got, c.want, c.variable, c.shown)
		}
	}
}

func FuzzJobRecord(f *testing.F) {
	f.Add(shown("None", "0", "0:15"))
	f.Fuzz(func(t *testing.T, output string) {
		end := correct(record.End{ExitCode: new(0)}, slurmctl.ParseJob(output, "7"), 0, "")
		if end.ExitCode != nil && (*end.ExitCode < 0 || *end.ExitCode > 255) {
			t.Errorf("exit code %d", *end.ExitCode)
		}
	})
}
