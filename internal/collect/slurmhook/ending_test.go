package slurmhook

import (
	"fmt"
	"testing"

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
	for _, c := range []struct{ variable, shown, want string }{
		{"SLURM_JOB_EXIT_CODE=768", "", "failed 3 "},
		{"SLURM_JOB_EXIT_CODE2=0:0", shown("None", "0", "0:0"), "completed 0 "},
		{"SLURM_JOB_EXIT_CODE2=0:0", shown("None", "0", "0:15"), "killed 143 "},
		{"SLURM_JOB_EXIT_CODE2=0:0", shown("TimeLimit", "0", "0:0"), "killed unknown time_limit"},
		{"SLURM_JOB_EXIT_CODE2=0:0", shown("None", "1", "0:0"), "killed unknown "},
	} {
		end, code := parseJobRecord(c.shown, "7").correct(*endOf(envdetect.ParseEnv([]string{c.variable})), "0"),
			"unknown"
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
		if end := parseJobRecord(output, "7").correct(record.End{ExitCode: new(0)}, "0"); end.ExitCode != nil &&
			(*end.ExitCode < 0 || *end.ExitCode > 255) {
			t.Errorf("exit code %d", *end.ExitCode)
		}
	})
}
