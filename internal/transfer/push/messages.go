package push

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// The topics, which docs/sinks.md describes.
const (
	samplesTopic = "samples"
	eventsTopic  = "events"
	runsTopic    = "runs"
)

var sampleColumns = record.Columns()

// sampleJSON has every column of the unified schema.
func sampleJSON(sample *record.Sample) []byte {
	const usualBytes = 2048
	out, separator := make([]byte, 0, usualBytes), `{"`
	for _, column := range sampleColumns {
		out = append(append(append(out, separator...), column.Name...), `":`...)
		out, separator = appendCell(out, column, sample), `,"`
	}
	return append(out, '}')
}

func appendCell(out []byte, column record.Column, sample *record.Sample) []byte {
	if column.Type == record.Varchar {
		text := column.Text(sample)
		if text == "" {
			return append(out, "null"...)
		}
		quoted, _ := json.Marshal(text) // any string can be
		return append(out, quoted...)
	}
	value, known := column.Number(sample)
	switch {
	case !known:
		return append(out, "null"...)
	case column.Type == record.Boolean:
		return strconv.AppendBool(out, value != 0)
	case column.Type == record.Timestamp:
		return strconv.AppendQuote(out, record.Time(value).String())
	default:
		return strconv.AppendFloat(out, value, 'f', -1, 64)
	}
}

type eventMessage struct {
	RecordingID string `json:"recording_id"`
	EventID     string `json:"event_id"`
	RunID       string `json:"run_id"`
	User        string `json:"user"`
	Node        string `json:"node"`
	TaskRank    int    `json:"task_rank"`
	record.Event
}

func eventsJSON(r *store.Recording) (all [][]byte, err error) {
	alike := map[string]int{}
	for _, event := range r.Events {
		// The id leaves out the fields that are filled in when a lasting event ends.
		identity := fmt.Sprint(event.At, "\x00", event.Cause, "\x00", event.UUID, "\x00", event.Subject)
		alike[identity]++
		id := digest([]byte(identity), strconv.AppendInt(nil, int64(alike[identity]), 10))
		encoded, err := json.Marshal(eventMessage{r.RecordingID, id, r.RunID, r.User, r.Node, r.TaskRank, event})
		if err != nil {
			return nil, err
		}
		all = append(all, encoded)
	}
	return all, nil
}

type runMessage struct {
	record.Facts
	State record.State `json:"state"`
	// NextSeq is nil while it may still grow.
	NextSeq *int64 `json:"next_seq"`
}

func runJSON(r *store.Recording) ([]byte, error) {
	message := runMessage{Facts: r.Facts, State: r.State}
	message.Events = nil
	if !r.Active() {
		message.NextSeq = &r.Totals.NextSeq
	}
	return json.Marshal(message)
}

func digest(parts ...[]byte) string {
	sum := sha256.New()
	for _, part := range parts {
		sum.Write(part)
		sum.Write([]byte{0})
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:8])
}
