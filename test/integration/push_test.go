//go:build integration

package integration

import (
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

var (
	pushKills = flag.Int("push-kills", 20, "how many times TestS3 kills the uploader")
	pushSeed  = flag.Uint64("push-seed", 1, "the seed of its moments")
)

// s3Node is a node with a prefix of its own in the bucket runs.
type s3Node struct {
	*harness.Lab
	server  *harness.S3
	prefix  string
	address string
}

func (n s3Node) push(flags ...string) []string {
	return append([]string{"gpuagent", "push", n.address}, flags...)
}

func (n s3Node) startJob(name string) *harness.Process {
	job := n.Start("gpuwrap", "--run", name, "--", "sh", "-c", harness.Until(name+".stop"))
	n.AwaitRows(1, "run_name = '"+name+"'")
	return job
}

func (n s3Node) pulled(name string) *harness.Lab {
	n.T.Helper()
	desk := n.Elsewhere(name)
	if result := desk.Run("gpureport", "pull", "--quiet", n.address); result.Stderr != "" {
		n.T.Errorf("pull: %v", result)
	}
	return desk
}

func (n s3Node) objects() map[string]int64 {
	sizes := map[string]int64{}
	for key, size := range n.server.Objects("runs") {
		if key, ours := strings.CutPrefix(key, n.prefix+"/"); ours {
			sizes[key] = size
		}
	}
	return sizes
}

func (n s3Node) pieces() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(n.objects())), func(key string) bool {
		return !strings.Contains(key, ".journal.")
	})
}

func (n s3Node) wantEverythingOnce() {
	n.T.Helper()
	want := map[string]int64{}
	for key, contents := range n.Recordings() {
		want[key] = int64(len(contents))
	}
	if got := n.objects(); !maps.Equal(got, want) {
		n.T.Errorf("the bucket has %v, want %v", got, want)
	}
	harness.WantSameRuns(n.Lab, n.pulled("desk"))
}

func (n s3Node) stop(follower *harness.Process) {
	n.T.Helper()
	harness.Must(n.T, syscall.Kill(follower.PID, syscall.SIGTERM))
	result := follower.Wait()
	if result.Code != 0 || strings.Contains(result.String(), harness.S3SecretKey) {
		n.T.Errorf("the follower: %v", result)
	}
}

// The cases take turns on one server, which is slow to start.
func TestS3(t *testing.T) {
	t.Parallel()
	network := harness.New(t, "").Offline()
	server := network.StartS3("127.0.0.1", "runs")
	for _, test := range []struct {
		name string
		run  func(s3Node)
	}{{"mistakes", s3Mistakes}, {"lost node", s3LostNode}, {"kills", s3Kills}, {"outages", s3Outages}} {
		t.Run(test.name, func(t *testing.T) {
			lab := harness.New(t, fourCards).With(server.Env()...).With("GPUWRAP_INTERVAL=50ms")
			lab.Prefix = network.Prefix
			prefix := "site/" + test.name + "+é"
			test.run(s3Node{lab, server, prefix, "s3://runs/" + prefix})
		})
	}
}

func s3Mistakes(n s3Node) {
	n.Run("gpuwrap", "--", "sleep", "0.1")
	for variable, says := range map[string]string{
		"AWS_SECRET_ACCESS_KEY=hunter2": "SignatureDoesNotMatch", "AWS_ACCESS_KEY_ID=hunter2": "InvalidAccessKeyId",
	} {
		for _, command := range [][]string{n.push(), {"gpureport", "pull", n.address}} {
			if result := n.With(variable).Try(command...); result.Code != 1 || !strings.Contains(result.Stderr, says) ||
				strings.Contains(result.String(), "hunter2") {
				n.T.Errorf("%s %q: %v", variable, command, result)
			}
		}
	}
	harness.Contains(n.T, pullFails(n.Lab, 1, "s3://absent").Stderr, "NoSuchBucket")
	harness.Contains(n.T, n.Run("gpureport", "pull", n.address).Stdout, "no runs there")

	keys := n.Write("keys",
		"[upload]\naws_access_key_id = "+harness.S3AccessKey+"\naws_secret_access_key = "+harness.S3SecretKey+"\n")
	n.With("AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_SHARED_CREDENTIALS_FILE="+keys,
		"AWS_PROFILE=upload").Run(n.push()...)
	n.wantEverythingOnce()
	harness.Contains(n.T, n.Elsewhere("desk").Run("gpureport", "pull", n.address).Stdout, "nothing new")
	harness.Contains(n.T, pullFails(n.Elsewhere("above"), 1, "s3://runs/site").Stderr, "USER/RUN/FILE")

	want := n.Run("gpureport", "show", "--format", "json").Stdout
	harness.Contains(n.T, n.Run(n.push("--delete-after", "0", "--yes")...).Stdout, "deleted 1 uploaded file")
	if left := n.Files(""); len(left) > 0 ||
		n.pulled("store").Run("gpureport", "show", "--format", "json").Stdout != want {
		n.T.Errorf("the run did not go and come back the same; %q stayed", left)
	}
}

func s3LostNode(n s3Node) {
	follower := n.Start(n.push("--follow", "--every", "200ms")...)
	n.startJob("spot")
	n.Await("some pieces", func() bool { return len(n.pieces()) > 2 })
	if state := n.pulled("desk").Show().State; state != "running" {
		n.T.Errorf("the pulled run is %s", state)
	}
	rows := n.Number("count(*) FROM samples")
	n.stop(follower)
	got := n.pulled("desk").Numbers("SELECT count(*) AS rows, count(DISTINCT (seq, uuid)) AS once FROM samples")
	if *got["rows"] < rows || *got["rows"] != *got["once"] {
		n.T.Errorf("%g rows, %g distinct, of the %g before TERM", *got["rows"], *got["once"], rows)
	}

	n.server.Request("DELETE",
		"runs/"+strings.NewReplacer(" ", "%20", "+", "%2B", "é", "%C3%A9").Replace(n.prefix)+"/"+n.pieces()[2])
	holed := n.Elsewhere("holed")
	harness.Contains(n.T, pullFails(holed, 1, n.address).Stderr, "is missing, so what follows it cannot be read")
	if len(holed.List()) != 1 {
		n.T.Error("what came before the hole was not copied")
	}
}

func s3Kills(n s3Node) {
	random := rand.New(rand.NewPCG(*pushSeed, 0))
	long, doomed := n.startJob("long"), n.startJob("doomed")
	for trial := range *pushKills {
		switch {
		case trial == *pushKills/2:
			n.pulled("desk")
			for _, process := range slices.Backward(harness.Descendants(doomed.PID)) {
				_, _ = syscall.Kill(doomed.PID, syscall.SIGSTOP), syscall.Kill(process.PID, syscall.SIGKILL)
			}
			harness.Must(n.T, syscall.Kill(doomed.PID, syscall.SIGKILL))
			doomed.Wait()
		case trial == *pushKills*3/4:
			n.Write("long.stop", "")
			long.Wait()
		case trial%3 == 0:
			n.Run("gpuwrap", "--", "sleep", "0.1")
		}
		follower := n.Start(n.push("--follow", "--every", "100ms")...)
		time.Sleep(time.Duration(random.IntN(250)) * time.Millisecond)
		harness.Must(n.T, syscall.Kill(follower.PID, syscall.SIGKILL))
		follower.Wait()
	}
	n.Run(n.push()...)
	n.wantEverythingOnce()
	harness.Contains(n.T, n.Run(n.push()...).Stdout, "nothing new")
	if info, err := os.Stat(n.Elsewhere("desk").Files(".journal")[0]); err != nil ||
		time.Since(info.ModTime()) < 2*time.Minute {
		n.T.Errorf("another host would take the killed job for running: %v, %v", info, err)
	}
}

func s3Outages(n s3Node) {
	log, err := os.Create(n.Path("log"))
	harness.Must(n.T, err)
	command := n.Command(n.push("--follow", "--every", "200ms", "--timeout", "2s", "--grace", "1m")...)
	command.Stdout, command.Stderr = log, log
	follower, job := n.StartCommand(command), n.startJob("long")
	harness.Must(n.T, log.Close())
	n.Await("a piece", func() bool { return len(n.pieces()) > 0 })
	logged := func(what string) {
		n.T.Helper()
		n.Await(what, func() bool { return strings.Contains(n.Read("log"), what) })
	}

	thaw := n.server.Freeze()
	n.Run("gpuwrap", "--", "sleep", "0.1")
	logged("does not answer")
	thaw()
	logged("uploading works again")
	n.pulled("desk")

	n.server.Kill()
	n.Write("long.stop", "")
	job.Wait()
	harness.Contains(n.T, n.Try(n.push()...).Stderr, "cannot reach", "push again later")
	n.server.Start("runs")
	n.stop(follower)
	n.wantEverythingOnce()
}
