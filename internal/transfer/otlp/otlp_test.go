package otlp

import (
	"compress/gzip"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// setenv takes NAME=VALUE, where a name that begins with _ follows OTEL_EXPORTER_OTLP.
func setenv(t *testing.T, settings string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for entry := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(entry, "=")
		if name[0] == '_' {
			name = "OTEL_EXPORTER_OTLP" + name
		}
		t.Setenv(name, value)
	}
}

func TestWhereTheVariablesSendMetrics(t *testing.T) {
	for settings, want := range map[string]string{
		"": "nowhere", "OTEL_SERVICE_NAME=a _HEADERS=a=b _TRACES_ENDPOINT=http://h": "nowhere",
		"_ENDPOINT=http://h OTEL_SDK_DISABLED=TRUE":          "nowhere",
		"_ENDPOINT=http://h OTEL_METRICS_EXPORTER=none":      "nowhere",
		"OTEL_METRICS_EXPORTER=console,otlp":                 "http://localhost:4318/v1/metrics",
		"_ENDPOINT=http://h/base/":                           "http://h/base/v1/metrics",
		"_ENDPOINT=http://h _METRICS_ENDPOINT=https://m/own": "https://m/own",
		"_ENDPOINT=h:4317 _PROTOCOL=grpc":                    "https://h:4317",
		"_ENDPOINT=h:4317 _PROTOCOL=grpc _INSECURE=true":     "http://h:4317",
		"_ENDPOINT=h:4318":                                   "must be a URL",
		"_ENDPOINT=http://a:hunter2@h":                       "takes no login",
		"_ENDPOINT=http://h _HEADERS=hunter2":                "KEY=VALUE",
		"_ENDPOINT=http://h _HEADERS=a=hunter2%0A":           "no header may have",
		"_ENDPOINT=http://h _METRICS_PROTOCOL=udp":           "METRICS_PROTOCOL must be",
		"_ENDPOINT=http://h OTEL_METRIC_EXPORT_INTERVAL=5s":  "milliseconds",
	} {
		setenv(t, settings)
		got := "nowhere"
		s, err := ReadSettings("n1")
		if err != nil {
			got = err.Error()
		} else if s != nil {
			got = s.Endpoint()
		}
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want %q", settings, got, want)
		}
	}
}

// start sends 1, 2, 3 and so on until the test ends.
func start(t *testing.T, settings string, report func(error)) {
	setenv(t, settings+" OTEL_METRIC_EXPORT_INTERVAL=20 _HEADERS=authorization=Bearer%20hunter2 _COMPRESSION=gzip")
	s, err := ReadSettings("n1")
	must(t, err)
	sender, err := s.Open(filepath.Join(t.TempDir(), "backlog"))
	must(t, err)
	count, ended := 0.0, make(chan struct{})
	go func() {
		defer close(ended)
		sender.Run(t.Context(), func() []Point {
			count++
			return []Point{{Instrument: Instrument{Name: "count", Kind: Counter}, Value: count}}
		}, report)
	}()
	t.Cleanup(func() { <-ended })
}

func valueOf(export *request) float64 {
	return export.ResourceMetrics[0].ScopeMetrics[0].Metrics[0].GetSum().DataPoints[0].GetAsDouble()
}

func wantInOrder(t *testing.T, values <-chan float64) {
	for want := 1.0; want <= 10; want++ {
		if got := <-values; got != want {
			t.Fatalf("got export %g, want %g", got, want)
		}
	}
}

func TestExportsOutlastARefusalAndAnOutage(t *testing.T) {
	decoders := map[string]func([]byte, proto.Message) error{
		overProtobuf: proto.Unmarshal, overJSON: protojson.Unmarshal,
	}
	for protocol, decode := range decoders {
		t.Run(protocol, func(t *testing.T) {
			var requests atomic.Int32
			values, failures := make(chan float64, 10000), make(chan string, 10000)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if status := map[int32]int{1: 401, 3: 503}[requests.Add(1)]; status != 0 {
					http.Error(w, r.Header.Get("Authorization"), status)
					return
				}
				var export request
				unzipped, _ := gzip.NewReader(r.Body)
				body, _ := io.ReadAll(unzipped)
				if decode(body, &export) != nil || r.Header.Get("Authorization") != "Bearer hunter2" {
					values <- -1
					return
				}
				values <- valueOf(&export)
			}))
			t.Cleanup(server.Close)
			start(t, "_PROTOCOL="+protocol+" _ENDPOINT="+server.URL, func(err error) {
				if err != nil {
					failures <- err.Error()
				}
			})
			wantInOrder(t, values)
			said := <-failures + <-failures
			if !strings.Contains(said, "credentials") || !strings.Contains(said, "503") ||
				strings.Contains(said, "hunter2") {
				t.Error(said)
			}
		})
	}
}

func TestExportsByGRPC(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	values := make(chan float64, 10000)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		var export request
		method, _ := grpc.MethodFromServerStream(stream)
		login := metadata.ValueFromIncomingContext(stream.Context(), "authorization")
		if stream.RecvMsg(&export) != nil || len(login) != 1 || method != exportMethod {
			values <- -1
			return context.Canceled
		}
		values <- valueOf(&export)
		return stream.SendMsg(&response{})
	}))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	start(t, "_PROTOCOL=grpc _ENDPOINT=http://"+listener.Addr().String(), func(error) {})
	wantInOrder(t, values)
}
