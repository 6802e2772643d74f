// Package otlp sends metrics by OpenTelemetry's protocol. No error that it returns holds a secret.
package otlp

import (
	"cmp"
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
	// lastExportTime is short, since a shutdown is waiting.
	lastExportTime = 2 * time.Second
	// none is no export's number.
	none = -1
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
	export      transport
	backlogPath string
	series      map[string]seriesState
}

type seriesState struct {
	start time.Time
	value float64
}

// Open checks the certificates, and sends nothing. Exports that have to wait go in a file at backlogPath.
func (s *Settings) Open(backlogPath string) (*Sender, error) {
	open := s.httpTransport
	if s.protocol == overGRPC {
		open = s.grpcTransport
	}
	export, err := open()
	if err != nil {
		return nil, fmt.Errorf("%s*: %w", generalPrefix, err)
	}
	return &Sender{Settings: s, export: export, backlogPath: backlogPath}, nil
}

// Run collects at each interval and once more when ctx ends, whatever the receiver does.
// report gets the outcome of each try.
func (s *Sender) Run(ctx context.Context, collect func() []Point, report func(error)) {
	collected, outcomes := time.NewTicker(s.interval), make(chan error, 1)
	defer collected.Stop()
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	file, waiting := openBacklogFile(s.backlogPath)
	defer func() {
		if err := file.close(waiting); len(waiting.exports) > 0 {
			report(fmt.Errorf("stopping before %s has taken %s", s.endpoint.Host, file.fateOf(waiting, err)))
		}
	}()
	var retryAt <-chan time.Time
	backoff, stopping, inFlight := retry.Network(), ctx.Done(), none
	for stopping != nil || len(waiting.exports) > 0 {
		if inFlight == none && retryAt == nil && len(waiting.exports) > 0 {
			inFlight = waiting.first
			go func(export []byte) { outcomes <- s.send(sending, export) }(waiting.exports[0])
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
				waiting.finish(inFlight)
			} else {
				retryAt = time.After(backoff.NextBackOff())
				err = file.withTrouble(err)
			}
			inFlight = none
			if sending.Err() == nil {
				report(waiting.withLosses(err))
			}
		case <-sending.Done():
			return
		}
		// A receiver that keeps up costs the store no write.
		if retryAt != nil || len(waiting.exports) != 1 {
			file.keep(waiting)
		}
	}
}

func (s *Sender) send(ctx context.Context, compressed []byte) error {
	var export request
	var answer response
	encoded, err := decompress(compressed)
	if err = cmp.Or(err, proto.Unmarshal(encoded, &export)); err != nil {
		return remote.NewError(remote.Rejected, "an export in "+s.backlogPath+" is damaged: "+err.Error())
	}
	if err := s.export(ctx, &export, &answer); err != nil {
		return err
	}
	if count := answer.GetPartialSuccess().GetRejectedDataPoints(); count > 0 {
		return remote.NewError(remote.Rejected, fmt.Sprintf("%s rejected %d data points", s.endpoint.Host, count))
	}
	return nil
}

// encode gives a compressed export.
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
	return slices.Clone(compress(data)) // with no spare capacity, which the backlog would not count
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
