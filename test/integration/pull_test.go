//go:build integration

package integration

import (
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// pullHost has one finished run.
func pullHost(c *harness.SSHCluster, name string) *harness.SSHHost {
	host := c.AddHost(name, fourCards)
	host.Run("gpuwrap", "--interval", "20ms", "--", "sleep", "0.2")
	return host
}

func pullWantsAll(c *harness.SSHCluster, hosts ...*harness.SSHHost) {
	c.T.Helper()
	want := map[string]string{}
	for _, host := range hosts {
		maps.Copy(want, host.Contents())
	}
	if len(want) == 0 || !maps.Equal(c.Contents(), want) {
		c.T.Fatalf("the store has %q, and not the hosts' %d files", c.Files(""), len(want))
	}
}

func pullFails(lab *harness.Lab, code int, args ...string) harness.Result {
	lab.T.Helper()
	result := lab.Try(append([]string{"gpureport", "pull"}, args...)...)
	if result.Code != code {
		lab.T.Fatalf("pull %q: want status %d, got %v", args, code, result)
	}
	return result
}

// pullPad makes a host's recording large enough to cut a copy short, and returns its size.
// Parquet is found from its end.
func pullPad(host *harness.SSHHost) int64 {
	path := host.Files(".parquet")[0]
	data, err := os.ReadFile(path)
	harness.Must(host.T, err)
	footer := len(data) - 8 - int(binary.LittleEndian.Uint32(data[len(data)-8:]))
	var padded strings.Builder
	padded.Write(data[:footer])
	for i := range 400_000 {
		fmt.Fprintf(&padded, "%9d\n", i)
	}
	padded.Write(data[footer:])
	harness.Must(host.T, os.WriteFile(path, []byte(padded.String()), 0o644))
	return int64(padded.Len())
}

func TestPullSurvivesDropsAndGivesOneWholeRun(t *testing.T) {
	t.Parallel()
	c := harness.StartSSH(t)
	hosts := []*harness.SSHHost{c.AddHost("n1", fourCards), c.AddHost("n2", fourCards), c.AddHost("n3", fourCards)}
	pull := []string{"gpureport", "pull", "n1:", "ada@n2:" + hosts[1].Store, "n3:~/.local/share/gpuwrap/"}
	var sessions []*harness.Process
	for rank, host := range hosts {
		sessions = append(sessions, c.Start("ssh", host.Name, fmt.Sprintf(
			"GPUWRAP_RANK=%d CUDA_VISIBLE_DEVICES=%[1]d gpuwrap --run train --interval 50ms -- sh -c 'until [ -e "+
				"stop ]; do sleep 0.1; done'", rank)))
	}
	for _, host := range hosts {
		c.Await("readings", func() bool {
			return len(host.Files(".journal")) == 1 && host.Number("count(*) FROM samples") > 2
		})
	}
	hosts[1].Drop()
	if result := sessions[1].Wait(); result.Code != 255 {
		t.Fatalf("the dropped ssh: %v", result)
	}
	c.Run(pull...)
	if report := c.Show("train"); report.State != "running" || report.RankCount != 3 {
		t.Fatalf("mid-job: %s with %d ranks", report.State, report.RankCount)
	}
	early := c.Number("count(*) FROM samples WHERE node = 'n2'")
	c.Await("the dropped rank to go on", func() bool { return hosts[1].Number("count(*) FROM samples") > early })

	var rows float64
	for _, host := range hosts {
		host.Write("stop", "now")
		c.Await("the seal", func() bool { return len(host.Files(".journal")) == 0 })
		rows += host.Number("count(*) FROM samples")
	}
	size := pullPad(hosts[1])
	hosts[1].DropAfter(size * 3 / 4)
	result := pullFails(c.Lab, 1, pull[2:]...)
	harness.Contains(t, result.Stderr, "the connection was lost; pull again to resume",
		"1 of 3 sources failed", "0 of 1 file")
	if sealed, journals := len(c.Files(".parquet")),
		len(c.Files(".journal")); sealed != 2 || journals != 1 || c.Run("gpureport").Stderr != "" {
		t.Fatalf("after the cut: %q", c.Files(""))
	}

	hosts[1].Sent.Store(0)
	harness.Contains(t, c.Run(pull...).Stdout, "n1: nothing new", "1 resumed")
	if sent := hosts[1].Sent.Load(); sent > size*2/3 {
		t.Errorf("resuming took %d bytes of %d", sent, size)
	}
	pullWantsAll(c, hosts...)
	report := c.Show()
	wantCards(t, report, "n1:0 n2:1 n3:2")
	if got := c.Number("count(*) FROM samples"); len(c.List()) != 1 || report.State != "completed" ||
		report.RankCount != 3 || got != rows {
		t.Errorf("%s with %d ranks and %g of %g rows", report.State, report.RankCount, got, rows)
	}
}

func TestPullBringsACrashedHostsJournal(t *testing.T) {
	t.Parallel()
	c := harness.StartSSH(t)
	host := c.AddHost("n1", fourCards)
	session := c.Start("ssh", "n1", "gpuwrap --interval 50ms -- sleep 600")
	c.Await("readings", func() bool {
		return len(host.Files(".journal")) == 1 && host.Number("count(*) FROM samples") > 12
	})
	host.Crash()
	session.Wait()
	c.Run("touch", "-d", "5 minutes ago", host.Files(".journal")[0])
	c.Run("gpureport", "pull", "n1:")
	pullWantsAll(c, host)
	report := c.Show()
	wantCards(t, report, "n1:0 n1:1 n1:2 n1:3")
	if report.State != "killed" {
		t.Errorf("state %s", report.State)
	}
}

func TestPullUsesTheUsersSSH(t *testing.T) {
	t.Parallel()
	c := harness.StartSSH(t)
	gate, host := c.AddHost("gate", ""), pullHost(c, "n1")
	c.Configure(
		fmt.Sprintf(
			"Host inner\nHostName 127.0.0.1\nPort %d\nUser ada\nProxyJump gate\nRequestTTY force\nRemoteCommand tmux",
			host.Port))
	agent := c.MoveKeyToAgent()
	harness.Contains(t, pullFails(c.Lab, 1, "n1:").Stderr, "Permission denied", "no SFTP session")
	harness.Contains(t, pullFails(agent, 1, "bob@n1:").Stderr, "bob@127.0.0.1: Permission denied")

	for _, way := range []struct {
		jumps int64
		env   string
		args  []string
	}{
		{1, "", []string{"inner:"}},
		{1, "", []string{"n1:", "-o", "ProxyJump=gate"}},
		{1, "", []string{"--ssh", "ssh -o 'ProxyJump gate'", "n1:"}},
		{1, "ssh -J gate", []string{"n1:"}},
		{0, "", []string{fmt.Sprintf("ssh://ada@127.0.0.1:%d%s", host.Port, host.Store)}},
	} {
		harness.Must(t, os.RemoveAll(c.Store))
		gate.Jumps.Store(0)
		result := agent.With("GPUWRAP_SSH=" + way.env).Run(
			append([]string{"gpureport", "pull", "--quiet"}, way.args...)...)
		if gate.Jumps.Load() != way.jumps || result.Stdout+result.Stderr != "" {
			t.Errorf("%q made %d jumps: %v", way.args, gate.Jumps.Load(), result)
		}
		pullWantsAll(c, host)
	}

	harness.Must(t, os.RemoveAll(c.Store))
	known := strings.Split(c.Read("ssh/known_hosts"), "\n")
	// unknown, then changed
	for _, knownHosts := range []string{"", strings.Fields(known[1])[0] + " " + strings.SplitN(known[0], " ", 2)[1]} {
		c.Write("ssh/known_hosts", knownHosts+"\n")
		harness.Contains(t, pullFails(agent, 1, "n1:").Stderr, "Host key verification failed")
	}
	if files := c.Files(""); len(files) > 0 {
		t.Errorf("copied %q from a host that was not trusted", files)
	}
}

func TestPullFromASilentHost(t *testing.T) {
	t.Parallel()
	c := harness.StartSSH(t)
	host := pullHost(c, "n1")
	size := pullPad(host)
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		harness.Must(t, os.RemoveAll(c.Store))
		host.StallAfter(size / 2)
		process := c.Start("gpureport", "pull", "n1:")
		c.Await("a partial copy", func() bool {
			info, err := os.Stat(strings.Join(c.Files(".part"), ""))
			return err == nil && info.Size() > 0
		})
		target := process.PID
		if signal == syscall.SIGKILL {
			target = -target // or ssh would wait for the silent host
		}
		harness.Must(t, syscall.Kill(target, signal))
		if result := process.Wait(); result.Code < 128 || len(c.Files(".parquet")) > 0 {
			t.Fatalf("after %v: %v, %q", signal, result, c.Files(""))
		}
	}
	host.StallAfter(size / 8)
	harness.Contains(t, pullFails(c.Lab, 1, "--timeout", "1s", "n1:").Stderr, "no answer for 1s")
	harness.Contains(t, c.Run("gpureport", "pull", "n1:").Stdout, "1 resumed")
	pullWantsAll(c, host)
}

func TestPullExplainsMistakes(t *testing.T) {
	t.Parallel()
	c := harness.StartSSH(t)
	host := pullHost(c, "n1")
	chatty := c.Write("chatty", "#!/bin/sh\necho Welcome to n1\nexec ssh \"$@\"\n")
	for _, mistake := range []struct {
		code int
		want string
		args []string
	}{
		{2, "needs a source", nil},
		{2, "not a host name", []string{"--ssh", "touch ran; ssh", "n1:", "--", "-oProxyCommand=touch ran:dir"}},
		{1, "no such directory", []string{"n1:$(touch ran)"}},
		{1, "USER/RUN/FILE", []string{"n1:" + filepath.Dir(host.Files("")[0])}},
		{1, "was not found", []string{"--ssh", "no-such-ssh", "n1:"}},
		{1, `sent "Welc" in place of SFTP`, []string{"--ssh", chatty, "n1:"}},
		{1, "cannot make the store", []string{"--dir", chatty, "n1:"}},
	} {
		harness.Contains(t, pullFails(c.Lab, mistake.code, mistake.args...).Stderr, mistake.want)
	}
	if ran, _ := filepath.Glob(c.Path("ran*")); len(ran)+len(c.Files("")) > 0 {
		t.Errorf("a mistake left %q %q", ran, c.Files(""))
	}

	link := filepath.Join(filepath.Dir(host.Files("")[0]), "link.parquet")
	harness.Must(t, os.Symlink(host.Write("secret", "secret"), link))
	harness.Contains(t, c.Run("gpureport", "pull", "n1:").Stderr, "link.parquet: it is a link")
	harness.Must(t, os.Remove(link))
	pullWantsAll(c, host)
}
