// Command otlprelay puts the decoder and translator of Prometheus' OTLP receiver in front of a Prometheus that lacks
// one, as Debian's and conda-forge's do. usage: otlprelay LISTEN_ADDRESS REMOTE_WRITE_URL
package main

import (
	"bytes"
	"compress/gzip"
	"io"
	"log"
	"net/http"
	"os"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/storage/remote/otlptranslator/prometheusremotewrite"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
)

func main() {
	http.HandleFunc("POST /api/v1/otlp/v1/metrics", relay)
	log.Fatal(http.ListenAndServe(os.Args[1], nil))
}

func relay(w http.ResponseWriter, r *http.Request) {
	write, err := translate(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	response, err := http.Post(os.Args[2], "application/x-protobuf", bytes.NewReader(snappy.Encode(nil, write)))
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_ = response.Body.Close()
	w.WriteHeader(response.StatusCode)
}

func translate(r *http.Request) (write []byte, err error) {
	var body io.Reader = r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		body, err = gzip.NewReader(body)
		if err != nil {
			return nil, err
		}
	}
	data, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	export := pmetricotlp.NewExportRequest()
	decode := export.UnmarshalProto
	if r.Header.Get("Content-Type") == "application/json" {
		decode = export.UnmarshalJSON
	}
	if err := decode(data); err != nil {
		return nil, err
	}
	converter := prometheusremotewrite.NewPrometheusConverter()
	settings := prometheusremotewrite.Settings{AddMetricSuffixes: true}
	if err := converter.FromMetrics(export.Metrics(), settings); err != nil {
		return nil, err
	}
	return (&prompb.WriteRequest{Timeseries: converter.TimeSeries()}).Marshal()
}
