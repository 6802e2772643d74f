package otlp

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/gpuwrap/gpuwrap/internal/base/version"
	"github.com/gpuwrap/gpuwrap/internal/transfer/remote"
)

// The values of OTEL_EXPORTER_OTLP_PROTOCOL.
const (
	overProtobuf = "http/protobuf"
	overJSON     = "http/json"
	overGRPC     = "grpc"
)

const (
	generalPrefix = "OTEL_EXPORTER_OTLP_"
	metricsPrefix = generalPrefix + "METRICS_"
)

// Settings are what the OTEL_* variables ask for.
type Settings struct {
	endpoint          *url.URL
	protocol          string
	header            http.Header
	gzip              bool
	tls               remote.TLSFiles
	interval, timeout time.Duration
	resource          map[string]string
}

func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// nameOf is the variable for metrics alone if that is set, and otherwise the one for every signal.
func nameOf(option string) string {
	if variable(metricsPrefix+option) != "" {
		return metricsPrefix + option
	}
	return generalPrefix + option
}

func option(name string) string { return variable(nameOf(name)) }

func isAsked() bool {
	exporters := strings.Fields(strings.ReplaceAll(strings.ToLower(variable("OTEL_METRICS_EXPORTER")), ",", " "))
	if strings.EqualFold(variable("OTEL_SDK_DISABLED"), "true") {
		return false
	}
	return slices.Contains(exporters, "otlp") || len(exporters) == 0 && option("ENDPOINT") != ""
}

// ReadSettings gives nil unless an endpoint or the exporter is set. No error quotes a value, which may be a secret.
func ReadSettings(node string) (*Settings, error) {
	if !isAsked() {
		return nil, nil
	}
	compression := strings.ToLower(cmp.Or(option("COMPRESSION"), "none"))
	s := &Settings{
		protocol: strings.ToLower(cmp.Or(option("PROTOCOL"), overProtobuf)), gzip: compression == "gzip",
		tls: remote.TLSFiles{
			Authority: option("CERTIFICATE"), Certificate: option("CLIENT_CERTIFICATE"), Key: option("CLIENT_KEY"),
		},
	}
	if !slices.Contains([]string{overProtobuf, overJSON, overGRPC}, s.protocol) {
		return nil, errors.New(nameOf("PROTOCOL") + " must be http/protobuf, http/json or grpc")
	}
	if !s.gzip && compression != "none" {
		return nil, errors.New(nameOf("COMPRESSION") + " must be gzip or none")
	}
	var errs [5]error
	s.endpoint, errs[0] = readEndpoint(s.protocol)
	s.header, errs[1] = readHeader()
	s.resource, errs[2] = readResource(node)
	s.interval, errs[3] = milliseconds("OTEL_METRIC_EXPORT_INTERVAL", time.Minute)
	s.timeout, errs[4] = milliseconds(nameOf("TIMEOUT"), 10*time.Second)
	return s, cmp.Or(errs[:]...)
}

// Endpoint holds no secret.
func (s *Settings) Endpoint() string { return remote.Masked(s.endpoint.String()) }

// Exposed reports whether headers, which usually hold a key, cross a network in the clear.
func (s *Settings) Exposed() bool {
	return len(s.header) > 0 && s.endpoint.Scheme == "http" && !remote.IsLoopback(s.endpoint.Hostname())
}

func readEndpoint(protocol string) (*url.URL, error) {
	address := cmp.Or(option("ENDPOINT"), "http://localhost:4318")
	if protocol == overGRPC {
		address = cmp.Or(option("ENDPOINT"), "http://localhost:4317")
		if !strings.Contains(address, "://") && strings.EqualFold(option("INSECURE"), "true") {
			address = "http://" + address
		} else if !strings.Contains(address, "://") {
			address = "https://" + address
		}
	}
	endpoint, err := url.Parse(address)
	switch {
	case err != nil || endpoint.Hostname() == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https":
		return nil, errors.New(nameOf("ENDPOINT") + " must be a URL such as https://collector:4318")
	case endpoint.User != nil:
		return nil, errors.New(nameOf("ENDPOINT") + " takes no login; put it in " + nameOf("HEADERS"))
	case protocol != overGRPC && variable(metricsPrefix+"ENDPOINT") == "":
		return endpoint.JoinPath("v1", "metrics"), nil
	}
	return endpoint, nil
}

func readHeader() (http.Header, error) {
	pairs, err := readPairs(nameOf("HEADERS"))
	header := http.Header{}
	for key, value := range pairs {
		if !httpguts.ValidHeaderFieldName(key) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errors.New(nameOf("HEADERS") + " has a character that no header may have")
		}
		header.Set(key, value)
	}
	return header, err
}

func readResource(node string) (map[string]string, error) {
	given, err := readPairs("OTEL_RESOURCE_ATTRIBUTES")
	if err != nil {
		return nil, err
	}
	given["service.name"] = cmp.Or(variable("OTEL_SERVICE_NAME"), given["service.name"], "gpuagent")
	given["service.version"] = cmp.Or(given["service.version"], version.String())
	given["service.instance.id"] = cmp.Or(given["service.instance.id"], node)
	given["host.name"] = cmp.Or(given["host.name"], node)
	return given, nil
}

func readPairs(name string) (map[string]string, error) {
	pairs := map[string]string{}
	for entry := range strings.SplitSeq(variable(name), ",") {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		key, encoded, found := strings.Cut(entry, "=")
		value, err := url.PathUnescape(strings.TrimSpace(encoded))
		if !found || err != nil || strings.TrimSpace(key) == "" {
			return nil, errors.New(name + " must be KEY=VALUE,KEY=VALUE, with the values percent-encoded")
		}
		pairs[strings.TrimSpace(key)] = value
	}
	return pairs, nil
}

func milliseconds(name string, usual time.Duration) (time.Duration, error) {
	count, err := strconv.ParseUint(cmp.Or(variable(name), "0"), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%s must be a number of milliseconds, such as %d", name, usual.Milliseconds())
	}
	return cmp.Or(time.Duration(count)*time.Millisecond, usual), nil
}
