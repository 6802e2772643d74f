package remote

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/version"
)

const longestAPIReply = 64 << 20

// Message is one entry for a broker. Those with one key stay in order.
type Message struct {
	Topic, Key string
	Value      []byte
}

// NewError makes an Error whose message has none of the secrets.
func NewError(kind Kind, message string, secretValues ...string) error {
	known := secrets{values: slices.DeleteFunc(slices.Clone(secretValues), func(s string) bool { return s == "" })}
	return known.hideIn(&Error{kind, message})
}

// IsLoopback reports whether a host's name or address is this machine's own.
func IsLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// TLSFiles are the paths of PEM files. Each may be empty, and Certificate may hold its key too.
type TLSFiles struct{ Authority, Certificate, Key string }

// Load reads the files. Its errors name no path, since a key may have been given in place of one.
func (f TLSFiles) Load() (*tls.Config, error) {
	config := &tls.Config{}
	if f.Authority != "" {
		data, err := os.ReadFile(f.Authority)
		if err != nil {
			return nil, fmt.Errorf("cannot read the authority's certificate: %w", WithoutPath(err))
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(data) {
			return nil, errors.New("the authority's file has no certificate in PEM")
		}
	}
	if f.Certificate != "" || f.Key != "" {
		pair, err := tls.LoadX509KeyPair(f.Certificate, cmp.Or(f.Key, f.Certificate))
		if err != nil {
			return nil, fmt.Errorf("cannot read the client's certificate and key: %w", WithoutPath(err))
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// WithoutPath is a file's error without the file's name.
func WithoutPath(err error) error {
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		return failure.Err
	}
	return err
}

// API is an HTTP service whose requests and replies fit in memory.
type API struct {
	client *http.Client
	header http.Header
}

// NewAPI sends the header with every request, and allows each request that long.
func NewAPI(header http.Header, config *tls.Config, timeout time.Duration) *API {
	transport := newTransport(0)
	transport.TLSClientConfig = config
	header.Set("User-Agent", "gpuwrap/"+version.String())
	return &API{header: header, client: &http.Client{
		Transport: transport, Timeout: timeout,
		// A redirect could take the credentials elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Call returns the reply, even with an error for its status. No error quotes the reply, which may echo the request.
func (a *API) Call(ctx context.Context, method, address, contentType string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, &Error{Refused, "the address is not a URL"}
	}
	request.Header = a.header.Clone()
	request.Header.Set("Content-Type", contentType)
	response, err := a.client.Do(request)
	if err != nil {
		return nil, a.unanswered(err, request.URL.Host)
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(io.LimitReader(response.Body, longestAPIReply))
	if err != nil {
		return nil, a.unanswered(err, request.URL.Host)
	}
	status := response.StatusCode
	message := fmt.Sprintf("%s answered %d %s", request.URL.Host, status, http.StatusText(status))
	switch {
	case status/100 == 2:
		return reply, nil
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		message += "; check the credentials"
	case status/100 == 3:
		message += "; redirects are not followed, so give the final address"
	case status == http.StatusNotFound:
		return reply, &Error{Missing, message}
	}
	return reply, &Error{kindOfStatus(status), message}
}

func (a *API) unanswered(err error, host string) error {
	if os.IsTimeout(err) {
		return &Error{Outage, fmt.Sprintf("%s did not answer within %s", host, a.client.Timeout)}
	}
	failure := unanswered(err, host)
	var sent []string // the transport quotes a reply that is not HTTP
	for _, values := range a.header {
		sent = append(sent, strings.Fields(strings.Join(values, " "))...)
	}
	const shortestSecret = 6
	sent = slices.DeleteFunc(sent, func(word string) bool { return len(word) < shortestSecret })
	return NewError(failure.Kind, failure.message, sent...)
}
