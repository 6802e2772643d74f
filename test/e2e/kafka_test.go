package e2e

import (
	"crypto/tls"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

var kafkaKills = flag.Int("kafka-kills", 6, "how many times TestKafkaLosesNoRow kills; make test-kills does 50")

func TestKafkaGetsRowsEventsAndFactsOnce(t *testing.T) {
	l := newKafkaLab(t)
	old := synth.Steady("old", 2, time.Minute)
	old.RunName = "say \"hi\"\n"
	old.Events = []record.Event{record.Event{At: record.TimeOf(old.Start), Cause: record.CauseDriverReleased}.Worded()}
	harness.Must(t, old.Write(l.Store))
	job := l.Start("gpuwrap", "--run", "live", "--", "sh", "-c", harness.Until("stop")+"; exit 3", "--token=hunter2abc")
	killed := l.Start("gpuwrap", "--run", "killed", "--", "sleep", "600")
	l.AwaitRows(2, "run_name = 'live'")
	l.AwaitRows(2, "run_name = 'killed'")
	harness.Contains(t, l.Run(l.push()...).Stdout, "messages")
	sendTo(syscall.SIGKILL, l.AwaitRecorder(killed.PID), -killed.PID)
	killed.Wait()
	l.Write("stop", "")
	job.Wait()
	l.Await("the kill to show", func() bool { return l.Show("killed").State == "killed" })
	l.Run(l.push()...)
	harness.Contains(t, l.Run(l.push()...).Stdout, "nothing new")
	l.Run(append([]string{"touch", "-d", "2 days ago"}, l.Files("")...)...)
	l.Run("gpureport", "compact")
	if loose := fmt.Sprint(l.Files("")); strings.Contains(loose, "/old/") || strings.Contains(loose, ".journal") {
		t.Fatalf("compact left %s", loose)
	}
	l.Run(l.push()...)
	if _, repeats := l.wantEveryRow("gpu-trace-samples"); repeats > 0 {
		t.Errorf("%d rows came twice, with no fault", repeats)
	}

	published := map[string]map[string]any{}
	for _, row := range l.read("gpu-trace-samples") {
		published[rowKey(row)] = row
	}
	for _, row := range l.query("SELECT * FROM samples") {
		for _, column := range record.Columns() {
			if got, has := published[rowKey(row)][column.Name]; !has || got != row[column.Name] {
				t.Fatalf("%s of %s is %v, and in the store %v", column.Name, rowKey(row), got, row[column.Name])
			}
		}
	}
	states := map[any]string{}
	for _, run := range l.read("gpu-trace-runs") {
		states[run["run_name"]] = fmt.Sprint(run["state"])
		if strings.Contains(fmt.Sprint(run), "hunter2abc") {
			t.Errorf("a secret was published: %v", run)
		}
	}
	if states["live"] != "failed" || states["killed"] != "killed" || states[old.RunName] != "completed" {
		t.Errorf("the last states are %v", states)
	}
	events := fmt.Sprint(l.read("gpu-trace-events"))
	if strings.Count(events, "run_id:old") != 1 || !strings.Contains(events, old.Events[0].Message) {
		t.Errorf("the events are %s", events)
	}

	// A new destination gets the compacted runs too.
	harness.Must(t, l.cluster.CreateTopic("b-samples", 1, nil))
	harness.Must(t, errors.Join(l.cluster.CreateTopic("b-events", 1, nil), l.cluster.CreateTopic("b-runs", 1, nil)))
	l.With("GPUFL_KAFKA_BROKERS="+l.brokers, "GPUFL_KAFKA_TOPIC_PREFIX=b", "GPUFL_KAFKA_COMPRESSION=zstd",
		"GPUFL_KAFKA_LINGER_MS=5").Run("gpuagent", "push", "kafka://")
	l.wantEveryRow("b-samples")
}

// Each follower meets a fault, and is killed within a few milliseconds of one of its next writes.
func TestKafkaLosesNoRow(t *testing.T) {
	l, random := newKafkaLab(t), rand.New(rand.NewPCG(*killSeed, 0))
	job := l.Start("gpuwrap", "--interval", "100ms", "--", "sh", "-c", harness.Until("stop"))
	writes := []kmsg.Key{kmsg.Produce}
	refuse := func(err *kerr.Error) func() { return func() { l.cluster.Fault(kfake.Fault{Keys: writes, Err: err}) } }
	faults := []func(){
		refuse(kerr.NotEnoughReplicas), refuse(kerr.RequestTimedOut), refuse(kerr.TopicAuthorizationFailed),
		refuse(kerr.OutOfOrderSequenceNumber),
		func() {
			l.cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
				return nil, errors.New("the broker drops the connection"), true
			})
		},
		func() {
			l.cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
				return nil, nil, true // it never answers
			})
		},
	}
	for kill := range *kafkaKills {
		harness.Must(t, synth.Steady(fmt.Sprint("run", kill), 4, 40*time.Minute).Write(l.Store))
		if random.IntN(3) == 0 {
			l.cluster.ShufflePartitionLeaders()
		}
		var pid, left atomic.Int64
		left.Store(2 + random.Int64N(3))
		delay := time.Duration(random.IntN(2)*random.IntN(3000)) * time.Microsecond
		killer := l.cluster.Fault(kfake.Fault{Keys: writes, Observe: true, Count: -1, When: func(kmsg.Request) bool {
			if pid.Load() == 0 || left.Add(-1) != 0 {
				return false
			}
			if delay == 0 { // the broker stores this batch, and the cursor never learns of it
				sendTo(syscall.SIGKILL, int(pid.Load()))
			} else {
				time.AfterFunc(delay, func() { sendTo(syscall.SIGKILL, int(pid.Load())) })
			}
			return true
		}})
		faults[kill%len(faults)]()
		follower := l.Start(l.push("--follow", "--every", "200ms", "--timeout", "2s")...)
		pid.Store(int64(follower.PID))
		if result := follower.Wait(); result.Code != 128+int(syscall.SIGKILL) {
			t.Fatalf("the follower gave up: %v", result)
		}
		killer.Remove()
	}
	l.Write("stop", "")
	job.Wait()
	l.Run(l.push()...)
	rows, repeats := l.wantEveryRow("gpu-trace-samples")
	completed := map[any]bool{}
	for _, run := range l.read("gpu-trace-runs") {
		completed[run["recording_id"]] = run["state"] == "completed"
	}
	if len(completed) != *kafkaKills+1 || strings.Contains(fmt.Sprint(completed), "false") {
		t.Errorf("want every recording's end: %v", completed)
	}
	t.Logf("%d kills: all %d rows arrived, with %d repeats", *kafkaKills, rows, repeats)
}

func TestKafkaWithTLSAndSASL(t *testing.T) {
	const password = "open-sesame-4711"
	server := httptest.NewTLSServer(nil) // for its certificate
	server.Close()
	l := newKafkaLab(t, kfake.TLS(&tls.Config{Certificates: server.TLS.Certificates}), kfake.EnableSASL(),
		kfake.Superuser("PLAIN", "PLAIN", password), kfake.Superuser("SCRAM-SHA-256", "SCRAM-SHA-256", password),
		kfake.Superuser("SCRAM-SHA-512", "SCRAM-SHA-512", password))
	authority := l.Write("ca.pem",
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	login := l.With("GPUWRAP_KAFKA_USERNAME=PLAIN", "GPUWRAP_KAFKA_PASSWORD="+password,
		"GPUWRAP_KAFKA_CA_FILE="+authority)
	harness.Must(t, synth.Steady("first", 1, time.Minute).Write(l.Store))
	for setting, want := range map[string]string{
		"GPUWRAP_KAFKA_PASSWORD=not-" + password:  "the SASL login",
		"GPUWRAP_KAFKA_CA_FILE=":                  "GPUWRAP_KAFKA_CA_FILE",
		"GPUWRAP_KAFKA_TLS=false":                 "GPUWRAP_KAFKA_TLS",
		"GPUWRAP_KAFKA_PASSWORD_FILE=" + password: "cannot read GPUWRAP_KAFKA_PASSWORD_FILE",
	} {
		result := login.With(setting).Try(l.push()...)
		if result.Code == 0 || !strings.Contains(result.Stderr, want) || strings.Contains(result.String(), password) {
			t.Errorf("%s: %v", setting, result)
		}
	}
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		harness.Must(t, synth.Steady(mechanism, 1, time.Minute).Write(l.Store))
		login.With("GPUWRAP_KAFKA_SASL_MECHANISM="+mechanism, "GPUWRAP_KAFKA_USERNAME="+mechanism,
			"GPUWRAP_KAFKA_PASSWORD=", "GPUWRAP_KAFKA_PASSWORD_FILE="+l.Write("password", password+"\n")).Run(
			l.push()...)
	}
	var messages int64
	for _, partition := range l.cluster.PartitionInfos("gpu-trace-samples") {
		messages += partition.HighWatermark
	}
	if rows := l.Number("count(*) FROM samples"); rows == 0 || float64(messages) != rows {
		t.Errorf("%d messages for %g rows", messages, rows)
	}
}

func TestKafkaThatRefusesIsSlowOrIsDown(t *testing.T) {
	l := newKafkaLab(t, kfake.NumBrokers(1))
	harness.Must(t, synth.Steady("kept", 1, time.Minute).Write(l.Store))
	wantFailure := func(lab *harness.Lab, code int, want string, args ...string) {
		t.Helper()
		result := lab.Try(args...)
		if result.Code != code || !strings.Contains(result.Stderr, want) ||
			strings.Contains(result.String(), "hunter2") {
			t.Errorf("%q: want status %d and %q: %v", args, code, want, result)
		}
	}
	wantFailure(l.Lab, 2, "GPUFL_KAFKA_BROKERS", "gpuagent", "push", "kafka://")
	wantFailure(l.Lab, 2, "takes no login", "gpuagent", "push", "kafka://ada:hunter2@"+l.brokers)
	wantFailure(l.Lab, 2, "takes no login", "gpuagent", "push", "kafka://ada:hunter2/x@"+l.brokers)
	wantFailure(l.Lab, 2, "Kafka does not keep", l.push("--delete-after", "0", "--yes")...)
	wantFailure(l.With("GPUFL_KAFKA_COMPRESSION=zip"), 2, "snappy", l.push()...)
	wantFailure(l.With("GPUFL_KAFKA_LINGER_MS=1s"), 2, "milliseconds", l.push()...)
	wantFailure(l.With("GPUWRAP_KAFKA_PASSWORD=hunter2"), 2, "GPUWRAP_KAFKA_USERNAME", l.push()...)
	wantFailure(l.With("GPUFL_KAFKA_TOPIC_PREFIX=new"), 1, "new-samples with UNKNOWN_TOPIC", l.push()...)

	fault := l.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	wantFailure(l.Lab, 1, "allow this user", l.push()...)
	fault.Remove()
	fault = l.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1})
	wantFailure(l.Lab, 1, "did not confirm", l.push("--timeout", "300ms")...)
	fault.Remove()
	l.Run(l.push()...)
	l.wantEveryRow("gpu-trace-samples")

	l.cluster.Close()
	harness.Must(t, synth.Steady("later", 1, time.Minute).Write(l.Store))
	wantFailure(l.Lab, 1, "the data stays here", l.push("--timeout", "2s")...)
}

func TestKafkaGoesOnPastADamagedFile(t *testing.T) {
	l := newKafkaLab(t)
	harness.Must(t, synth.Steady("damaged", 1, time.Minute).Write(l.Store))
	path := l.Files(".parquet")[0]
	sound, err := os.ReadFile(path)
	harness.Must(t, err)
	damaged := slices.Clone(sound)
	damaged[100] ^= 1
	harness.Must(t, errors.Join(os.Remove(path), os.WriteFile(path, damaged, 0o600)))
	harness.Must(t, synth.Steady("sound", 1, time.Minute).Write(l.Store))
	result := l.Try(l.push()...)
	harness.Contains(t, result.String(), "status 1", filepath.Base(path), "its rows cannot be read")
	rows := fmt.Sprint(l.read("gpu-trace-samples"))
	if strings.Contains(rows, "run_id:damaged") || !strings.Contains(rows, "run_id:sound") {
		t.Errorf("want only the sound run's rows: %s", rows)
	}
	harness.Must(t, os.WriteFile(path, sound, 0o600))
	l.Run(l.push()...)
	l.wantEveryRow("gpu-trace-samples")
}

// librdkafka's mock cluster is another implementation of the broker's side.
func TestKafkaOnLibrdkafkasBroker(t *testing.T) {
	l := &kafkaLab{Lab: newLab(t, twoCards), kcat: harness.Tool(t, "", "kcat")}
	log, err := os.Create(l.Path("mock.log"))
	harness.Must(t, err)
	defer func() { _ = log.Close() }()
	mock := l.Command(l.kcat, "-b", "", "-X", "test.mock.num.brokers=3", "-P", "-t", "unused")
	mock.Stderr = log
	_, err = mock.StdinPipe() // it runs until that ends
	harness.Must(t, err)
	l.StartCommand(mock)
	l.Await("the mock's addresses", func() bool {
		l.brokers = regexp.MustCompile(`(127\.0\.0\.1:\d+,?){3}`).FindString(l.Read("mock.log"))
		return l.brokers != ""
	})
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		harness.Must(t, synth.Steady(codec, 2, 10*time.Minute).Write(l.Store))
		l.With("GPUFL_KAFKA_COMPRESSION=" + codec).Run(l.push()...)
	}
	l.wantEveryRow("gpu-trace-samples")
}
