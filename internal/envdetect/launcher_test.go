package envdetect_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// launchedRank is one wrapper, which runs from a second on for ten more.
type launchedRank struct {
	second  int
	env     []string
	lineage []envdetect.Process
}

// torchWorker has the variables that torchrun 2.14 gave a real worker, and more that override them.
// A file's name is the launch, the worker's restart count and its rank.
func torchWorker(t *testing.T, second int, name string, overrides ...string) launchedRank {
	data, err := os.ReadFile("testdata/torchrun2.14/" + name + ".env")
	if err != nil {
		t.Fatal(err)
	}
	return launchedRank{second: second, env: append(overrides, strings.Split(string(data), "\n")...)}
}

// launchesSeen writes each run as its attempts' ranks: "0,1 then 0,1 | 0,1".
func launchesSeen(name string, ranks []launchedRank) string {
	var recordings []*store.Recording
	for i, rank := range ranks {
		s := envdetect.Surroundings{
			Env: envdetect.ParseEnv(rank.env), Lineage: rank.lineage, Hostname: "n1", User: "ada",
		}
		start := record.Time(1e15).Add(time.Duration(rank.second) * time.Second)
		recordings = append(recordings, &store.Recording{State: record.Completed, Facts: record.Facts{
			Task: envdetect.Detect(s, envdetect.Request{RunName: name, Unique: fmt.Sprint(i)}), StartedAt: start,
			End: &record.End{At: start.Add(10 * time.Second)}}})
	}
	var seen []string
	for _, run := range runs.Group(recordings) {
		var attempts []string
		for _, attempt := range run.Attempts() {
			var members []string
			for _, m := range attempt.Members {
				members = append(members, fmt.Sprint(m.TaskRank))
			}
			slices.Sort(members)
			attempts = append(attempts, strings.Join(members, ","))
		}
		seen = append(seen, strings.Join(attempts, " then "))
	}
	return strings.Join(seen, " | ")
}

func TestLaunchesJoinAndStayApart(t *testing.T) {
	torch := func(second int, name string, overrides ...string) launchedRank {
		return torchWorker(t, second, name, overrides...)
	}
	newAgent := func(name string) string { return "TORCHELASTIC_ERROR_FILE=/tmp/" + name + "/attempt_0/0/error.json" }
	byHand := func(second int, variables string) launchedRank {
		return launchedRank{second: second, env: strings.Fields(variables)}
	}
	hydra := func(second, rank, proxy int) launchedRank {
		return launchedRank{second, []string{fmt.Sprint("PMI_RANK=", rank), "PMI_SIZE=2", "MPI_LOCALNRANKS=1"},
			[]envdetect.Process{
				{Name: "gpuwrap"},
				{PID: proxy, Name: "hydra_pmi_proxy", Args: []string{"--control-port", "head:50000"}},
			}}
	}
	const master = " MASTER_ADDR=head MASTER_PORT=29500"
	for _, c := range []struct {
		what, name, want string
		ranks            []launchedRank
	}{
		{"torchrun twice on one node", "", "0,1 | 0,1", []launchedRank{
			torch(0, "default1-a0-r0"), torch(0, "default1-a0-r1"), torch(12, "default2-a0-r1"),
			torch(12, "default2-a0-r0")}},
		{"torchrun twice at once with one id", "", "0,1 | 0,1", []launchedRank{
			torch(0, "default1-a0-r0", "TORCHELASTIC_RUN_ID=1"), torch(1, "default2-a0-r1", "TORCHELASTIC_RUN_ID=1"),
			torch(2, "default1-a0-r1", "TORCHELASTIC_RUN_ID=1"), torch(3, "default2-a0-r0", "TORCHELASTIC_RUN_ID=1")}},
		{"a restart on one node", "", "0,1 then 0,1", []launchedRank{
			torch(0, "standalone-a0-r0"), torch(0, "standalone-a0-r1"), torch(12, "standalone-a1-r0"),
			torch(12, "standalone-a1-r1")}},
		{"torchrun twice on two nodes", "", "0,1 | 0,1", []launchedRank{
			torch(0, "static1-a0-r0"), torch(1, "static1-a0-r1"), torch(12, "static2-a0-r1"),
			torch(13, "static2-a0-r0")}},
		{"a larger launch whose new rank starts first", "", "0,1 | 0,1,2", []launchedRank{
			torch(0, "static1-a0-r0"), torch(1, "static1-a0-r1"),
			torch(12, "static2-a0-r1", "RANK=2", "WORLD_SIZE=3", newAgent("third")),
			torch(13, "static2-a0-r0", "WORLD_SIZE=3"), torch(13, "static2-a0-r1", "WORLD_SIZE=3")}},
		{"a restart that only one agent counts", "", "0,1 then 0,1", []launchedRank{
			torch(0, "c10d-a0-r0"), torch(0, "c10d-a0-r1"), torch(12, "c10d-a0-r1"), torch(13, "c10d-a1-r0")}},
		{"a spare node takes over", "", "0,1 then 0,1", []launchedRank{
			torch(0, "c10d-a0-r0"), torch(0, "c10d-a0-r1"), torch(12, "c10d-a0-r1", newAgent("spare")),
			torch(13, "c10d-a1-r0")}},
		{
			"MPICH twice on a fixed port", "", "0,1 | 0,1",
			[]launchedRank{hydra(0, 0, 7), hydra(0, 1, 8), hydra(9, 1, 9), hydra(9, 0, 10)},
		},
		{"torch's variables by hand, twice", "", "0,1 | 0,1", []launchedRank{
			byHand(0, "RANK=0 WORLD_SIZE=2"+master), byHand(1, "RANK=1 WORLD_SIZE=2"+master),
			byHand(12, "RANK=1 WORLD_SIZE=2"+master), byHand(13, "RANK=0 WORLD_SIZE=2"+master)}},
		{"one name twice", "x", "0,1 | 0,1", []launchedRank{
			byHand(0, "GPUWRAP_RANK=0"), byHand(1, "GPUWRAP_RANK=1"), byHand(12, "GPUWRAP_RANK=1"),
			byHand(13, "GPUWRAP_RANK=0")}},
		{"a rank started again while another runs", "x", "0,1,1", []launchedRank{
			byHand(0, "GPUWRAP_RANK=1"), byHand(5, "GPUWRAP_RANK=0"), byHand(12, "GPUWRAP_RANK=1")}},
		{
			"ranks one after another", "x", "0,1,2",
			[]launchedRank{byHand(0, "GPUWRAP_RANK=0"), byHand(12, "GPUWRAP_RANK=1"), byHand(24, "GPUWRAP_RANK=2")},
		},
		{"the steps of one script", "x", "0,0", []launchedRank{byHand(0, ""), byHand(12, "")}},
	} {
		if got := launchesSeen(c.name, c.ranks); got != c.want {
			t.Errorf("%s: got %q, want %q", c.what, got, c.want)
		}
	}
}
