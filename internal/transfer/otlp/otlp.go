// Package otlp sends metrics by OpenTelemetry's protocol. No error that it returns holds a secret.
package otlp

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	common "go.opentelemetry.io/proto/slim/otlp/common/v1"
	metrics "go.opentelemetry.io/proto/slim/otlp/metrics/v1"
	resource "go.opentelemetry.io/proto/slim/otlp/resource/v1"
	"google.golang.org/protobuf/proto"

	"github.com/gpuwrap/gpuwrap/internal/base/retry"
	"github.com/gpuwrap/gpuwrap/internal/base/version"
	"github.com/gpuwrap/gpuwrap/internal/transfer/remote"
)

const (
	// backlogBytes bounds the memory that an outage takes.
	backlogBytes = 32 << 20
	// lastExportTime is short, since a shutdown is waiting.
	lastExportTime = 2 * time.Second
)

// Kind is an instrument's.
type Kind int

// The kinds of instrument. Sums are cumulative.
const (
	Gauge Kind = iota
	Counter
	UpDownCounter
)

// Instrument is a metric.
type Instrument struct {
	Name, Unit string
	Kind       Kind
}

// Point is the value of one series. Empty attributes are left out.
type Point struct {
	Instrument
	Attributes map[string]string
	Value      float64
}

// Sender keeps what a receiver has not taken, and sends it later, oldest first.
type Sender struct {
	*Settings
	export transport
	series map[string]seriesState
}

type seriesState struct {
	start time.Time
	value float64
}

// Open checks the certificates, and sends nothing.
func (s *Settings) Open() (*Sender, error) {
	open := s.httpTransport
	if s.protocol == overGRPC {
		open = s.grpcTransport
	}
	export, err := open()
	if err != nil {
		return nil, fmt.Errorf("%s*: %w", generalPrefix, err)
	}
	return &Sender{Settings: s, export: export}, nil
}

// Run collects at each interval and once more when ctx ends, whatever the receiver does.
// report gets the outcome of each try.
func (s *Sender) Run(ctx context.Context, collect func() []Point, report func(error)) {
	collected, outcomes := time.NewTicker(s.interval), make(chan error, 1)
	defer collected.Stop()
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	var waiting backlog
	var inFlight []byte
	var retryAt <-chan time.Time
	backoff, stopping := retry.Network(), ctx.Done()
	for stopping != nil || inFlight != nil || len(waiting.exports) > 0 {
		if inFlight == nil && retryAt == nil && len(waiting.exports) > 0 {
			inFlight = waiting.takeOldest()
			go func(export []byte) { outcomes <- s.send(sending, export) }(inFlight)
		}
		select {
		case now := <-collected.C:
			waiting.add(s.encode(collect(), now))
		case <-stopping:
			waiting.add(s.encode(collect(), time.Now()))
			stopping, retryAt = nil, nil
			time.AfterFunc(lastExportTime, cancel)
		case <-retryAt:
			retryAt = nil
		case err := <-outcomes:
			if err == nil || remote.Is(err, remote.Rejected) { // no later try could succeed
				backoff.Reset()
			} else {
				waiting.putBack(inFlight)
				retryAt = time.After(backoff.NextBackOff())
			}
			inFlight = nil
			if sending.Err() == nil {
				report(waiting.withLosses(err))
			}
		case <-sending.Done():
			report(fmt.Errorf("stopping before %s has taken the last exports", s.endpoint.Host))
			return
		}
	}
}

func (s *Sender) send(ctx context.Context, encoded []byte) error {
	var export request
	var answer response
	if err := proto.Unmarshal(encoded, &export); err != nil {
		return remote.NewError(remote.Rejected, err.Error())
	}
	if err := s.export(ctx, &export, &answer); err != nil {
		return err
	}
	if count := answer.GetPartialSuccess().GetRejectedDataPoints(); count > 0 {
		return remote.NewError(remote.Rejected, fmt.Sprintf("%s rejected %d data points", s.endpoint.Host, count))
	}
	return nil
}

// backlog is the exports that wait, encoded, oldest first.
type backlog struct {
	exports        [][]byte
	bytes, dropped int
}

func (b *backlog) add(export []byte) {
	b.exports, b.bytes = append(b.exports, export), b.bytes+len(export)
	for b.bytes > backlogBytes {
		b.takeOldest()
		b.dropped++
	}
}

func (b *backlog) takeOldest() []byte {
	oldest := b.exports[0]
	b.exports, b.bytes = slices.Delete(b.exports, 0, 1), b.bytes-len(oldest)
	return oldest
}

func (b *backlog) putBack(export []byte) {
	b.exports, b.bytes = slices.Insert(b.exports, 0, export), b.bytes+len(export)
}

// withLosses tells of dropped exports once, when the receiver is back.
func (b *backlog) withLosses(err error) error {
	if err != nil || b.dropped == 0 {
		return err
	}
	err = fmt.Errorf("the oldest %d exports were dropped, since only %d MiB are kept", b.dropped, backlogBytes>>20)
	b.dropped = 0
	return err
}

func (s *Sender) encode(points []Point, now time.Time) []byte {
	scope := &metrics.ScopeMetrics{Scope: &common.InstrumentationScope{Name: "gpuagent", Version: version.String()}}
	byName, before := map[string]*metrics.Metric{}, s.series
	s.series = map[string]seriesState{}
	for _, point := range points {
		key := fmt.Sprintf("%s %q", point.Name, point.Attributes)
		if _, repeated := s.series[key]; repeated {
			continue
		}
		// A sum's first point has no past: its start is its own time.
		state, known := before[key]
		if !known || point.Kind == Counter && point.Value < state.value {
			state.start = now
		}
		s.series[key] = seriesState{state.start, point.Value}
		if byName[point.Name] == nil {
			byName[point.Name] = point.newMetric()
			scope.Metrics = append(scope.Metrics, byName[point.Name])
		}
		encoded := &metrics.NumberDataPoint{
			Attributes: attributes(point.Attributes), TimeUnixNano: uint64(now.UnixNano()),
			Value: &metrics.NumberDataPoint_AsDouble{AsDouble: point.Value},
		}
		if sum := byName[point.Name].GetSum(); sum != nil {
			encoded.StartTimeUnixNano = uint64(state.start.UnixNano())
			sum.DataPoints = append(sum.DataPoints, encoded)
		} else {
			gauge := byName[point.Name].GetGauge()
			gauge.DataPoints = append(gauge.DataPoints, encoded)
		}
	}
	data, _ := proto.Marshal(&request{ResourceMetrics: []*metrics.ResourceMetrics{{ // its text is valid UTF-8
		Resource: &resource.Resource{Attributes: attributes(s.resource)}, ScopeMetrics: []*metrics.ScopeMetrics{scope},
	}}})
	return data
}

func (i Instrument) newMetric() *metrics.Metric {
	metric := &metrics.Metric{Name: i.Name, Unit: i.Unit, Data: &metrics.Metric_Gauge{Gauge: &metrics.Gauge{}}}
	if i.Kind != Gauge {
		metric.Data = &metrics.Metric_Sum{Sum: &metrics.Sum{
			AggregationTemporality: metrics.AggregationTemporality_AGGREGATION_TEMPORALITY_CUMULATIVE,
			IsMonotonic:            i.Kind == Counter,
		}}
	}
	return metric
}

func attributes(pairs map[string]string) (all []*common.KeyValue) {
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		if pairs[key] != "" {
			value := &common.AnyValue_StringValue{StringValue: strings.ToValidUTF8(pairs[key], "\uFFFD")}
			all = append(all, &common.KeyValue{
				Key: strings.ToValidUTF8(key, "\uFFFD"), Value: &common.AnyValue{Value: value},
			})
		}
	}
	return all
}
