package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// kafkaLab reads its topics back with librdkafka, which shares no code with the producer.
type kafkaLab struct {
	*harness.Lab
	cluster *kfake.Cluster
	brokers string
	kcat    string
}

func newKafkaLab(t *testing.T, options ...kfake.Opt) *kafkaLab {
	lab := newLab(t, twoCards).With("GPUWRAP_INTERVAL=20ms")
	topics := kfake.SeedTopics(4, "gpu-trace-samples", "gpu-trace-events", "gpu-trace-runs")
	cluster, err := kfake.NewCluster(append(options, topics)...)
	harness.Must(t, err)
	t.Cleanup(cluster.Close)
	return &kafkaLab{lab, cluster, strings.Join(cluster.ListenAddrs(), ","), harness.Tool(t, "", "kcat")}
}

func (l *kafkaLab) push(flags ...string) []string {
	return append([]string{"gpuagent", "push", "kafka://" + l.brokers}, flags...)
}

// read keeps the order of each partition.
func (l *kafkaLab) read(topic string) (messages []map[string]any) {
	l.T.Helper()
	result := l.Run(l.kcat, "-b", l.brokers, "-C", "-t", topic, "-e", "-q", "-f", "%k %p %s\n",
		"-X", "fetch.wait.max.ms=20", "-X", "check.crcs=true")
	partitions := map[string]string{}
	for line := range strings.Lines(result.Stdout) {
		fields := strings.SplitN(line, " ", 3)
		var message map[string]any
		harness.Must(l.T, json.Unmarshal([]byte(fields[2]), &message))
		if key := fields[0]; key != message["recording_id"] || partitions[key] != "" && partitions[key] != fields[1] {
			l.T.Fatalf("a recording must be its messages' key, and stay in one partition: %s", line)
		}
		partitions[fields[0]], messages = fields[1], append(messages, message)
	}
	return messages
}

func rowKey(row map[string]any) string {
	return fmt.Sprint(row["recording_id"], " ", row["seq"], " ", row["uuid"])
}

// wantEveryRow holds the first copy of each row to the store's, in order, and counts the repeats.
func (l *kafkaLab) wantEveryRow(topic string) (rows, repeats int) {
	l.T.Helper()
	seen, lastSeq := map[string]bool{}, map[any]float64{}
	for _, row := range l.read(topic) {
		if seen[rowKey(row)] {
			repeats++
			continue
		}
		seq := row["seq"].(float64)
		if seq < lastSeq[row["recording_id"]] {
			l.T.Fatalf("%s came after tick %g", rowKey(row), lastSeq[row["recording_id"]])
		}
		seen[rowKey(row)], lastSeq[row["recording_id"]] = true, seq
	}
	stored := l.query("SELECT recording_id, seq, uuid FROM samples")
	for _, row := range stored {
		if !seen[rowKey(row)] {
			l.T.Fatalf("%s is lost", rowKey(row))
		}
	}
	if len(stored) == 0 || len(stored) != len(seen) {
		l.T.Fatalf("the store has %d rows, and the topic %d", len(stored), len(seen))
	}
	return len(stored), repeats
}

func (l *kafkaLab) query(sql string) []map[string]any {
	return harness.JSON[[]map[string]any](l.Lab, "gpureport", "sql", "--format", "json", sql)
}
