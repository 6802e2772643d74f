package otlp

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	collector "go.opentelemetry.io/proto/slim/otlp/collector/metrics/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	grpcgzip "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/gpuwrap/gpuwrap/internal/transfer/remote"
)

// exportMethod is spelled out, since the slim protobufs have a package name of their own.
const exportMethod = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export"

type (
	request  = collector.ExportMetricsServiceRequest
	response = collector.ExportMetricsServiceResponse
	// transport fails with a remote.Error.
	transport func(context.Context, *request, *response) error
)

func (s *Settings) httpTransport() (transport, error) {
	config, err := s.tls.Load()
	if err != nil {
		return nil, err
	}
	header := s.header.Clone()
	if s.gzip {
		header.Set("Content-Encoding", "gzip")
	}
	api := remote.NewAPI(header, config, s.timeout)
	contentType, encode, decode := "application/x-protobuf", proto.Marshal, proto.Unmarshal
	if s.protocol == overJSON {
		contentType, encode = "application/json", protojson.MarshalOptions{UseEnumNumbers: true}.Marshal
		decode = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal
	}
	return func(ctx context.Context, export *request, answer *response) error {
		body, err := encode(export)
		if err != nil {
			return remote.NewError(remote.Rejected, err.Error())
		}
		if s.gzip {
			body = compress(body)
		}
		reply, err := api.Call(ctx, http.MethodPost, s.endpoint.String(), contentType, body)
		if remote.Is(err, remote.Missing) {
			return fmt.Errorf("%w; check the endpoint's path, and that its OTLP receiver is on", err)
		}
		_ = decode(reply, answer) // the status alone says whether it has arrived
		return err
	}, nil
}

func compress(data []byte) []byte {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, _ = writer.Write(data) // to memory
	_ = writer.Close()
	return out.Bytes()
}

func decompress(data []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}

func (s *Settings) grpcTransport() (transport, error) {
	config, err := s.tls.Load()
	if err != nil {
		return nil, err
	}
	security, port := credentials.NewTLS(config), "443"
	if s.endpoint.Scheme == "http" {
		security, port = insecure.NewCredentials(), "80"
	}
	target := net.JoinHostPort(s.endpoint.Hostname(), cmp.Or(s.endpoint.Port(), port))
	connection, err := grpc.NewClient("passthrough:///"+target, grpc.WithTransportCredentials(security))
	if err != nil {
		return nil, err
	}
	var options []grpc.CallOption
	if s.gzip {
		options = append(options, grpc.UseCompressor(grpcgzip.Name))
	}
	header := metadata.MD{}
	for key, values := range s.header {
		header.Set(key, values...)
	}
	return func(ctx context.Context, export *request, answer *response) error {
		ctx, cancel := context.WithTimeout(metadata.NewOutgoingContext(ctx, header), s.timeout)
		defer cancel()
		connection.ResetConnectBackoff() // the sender has waited already
		return explainGRPC(connection.Invoke(ctx, exportMethod, export, answer, options...), target)
	}, nil
}

// explainGRPC leaves out the status's message, which may echo the request.
func explainGRPC(err error, target string) error {
	code := status.Code(err)
	switch code {
	case codes.OK:
		return nil
	case codes.Unavailable:
		return remote.NewError(remote.Outage, target+" is unavailable; check that it runs, and whether it has TLS")
	case codes.DeadlineExceeded:
		return remote.NewError(remote.Outage, target+" did not answer in time")
	case codes.InvalidArgument:
		return remote.NewError(remote.Rejected, target+" answered "+code.String())
	case codes.Unauthenticated, codes.PermissionDenied:
		return remote.NewError(remote.Refused, target+" answered "+code.String()+"; check the credentials")
	default:
		return remote.NewError(remote.Outage, target+" answered "+code.String())
	}
}
