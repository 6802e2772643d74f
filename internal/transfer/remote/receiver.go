package remote

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/version"
)

// TokenVariable holds the bearer token, unless a file does.
const TokenVariable = "GPUWRAP_PUSH_TOKEN"

const longestReply = 64 << 10

// Receiver is an HTTP server that speaks the protocol in docs/upload.md.
type Receiver struct {
	base      *url.URL
	tokenFile string
	client    *http.Client
	secrets   secrets
}

// NewReceiver checks the address and the token, and sends nothing.
func NewReceiver(address, tokenFile string, timeout time.Duration) (*Receiver, error) {
	base, err := url.Parse(strings.TrimRight(address, "/"))
	switch {
	case err != nil || base.Hostname() == "" || base.Scheme != "http" && base.Scheme != "https":
		return nil, errors.New("want https://HOST[:PORT]/PATH")
	case base.User != nil || strings.ContainsAny(address, "?#"):
		return nil,
			errors.New("the address takes no login or query; put the token in " + TokenVariable + " or --token-file")
	}
	r := &Receiver{base: base, tokenFile: tokenFile, client: &http.Client{
		Transport: newTransport(timeout),
		// A redirect could turn a PUT into a GET that succeeds, or take the token elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	_, err = r.token()
	return r, err
}

// ID tells destinations apart.
func (r *Receiver) ID() string { return r.base.String() }

// Exposed reports whether the token crosses a network in the clear.
func (r *Receiver) Exposed() bool {
	return r.base.Scheme == "http" && !IsLoopback(r.base.Hostname())
}

// token is read for each request, since a mounted secret is replaced from time to time.
func (r *Receiver) token() (string, error) {
	token, origin := os.Getenv(TokenVariable), TokenVariable
	if r.tokenFile != "" {
		data, err := os.ReadFile(r.tokenFile)
		if pathErr, failed := errors.AsType[*fs.PathError](err); failed { // the path might be the token itself
			return "", &Error{Refused, "cannot read --token-file: " + pathErr.Err.Error()}
		}
		token, origin = string(data), "--token-file"
	}
	token = strings.TrimSpace(token)
	switch {
	case token == "":
		return "", &Error{
			Refused, "there is no bearer token; put it in " + TokenVariable + ", or in a file named by --token-file",
		}
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", &Error{Refused, origin + " must hold the token alone: one word of ASCII"}
	}
	r.secrets.add(token)
	return token, nil
}

// Put stores an object whole, in place of any of that key.
func (r *Receiver) Put(ctx context.Context, object Object) error {
	weak, strong, err := object.checksums()
	if err != nil {
		return err
	}
	_, err = r.do(ctx, http.MethodPut, object.Key, func(request *http.Request) {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(object.reader()), nil }
		request.Body, request.ContentLength = io.NopCloser(object.reader()), object.Body.Size()
		request.Header.Set("Content-Type", "application/octet-stream")
		request.Header.Set("Content-MD5", weak)
		request.Header.Set("Content-Digest", "sha-256=:"+base64.StdEncoding.EncodeToString(strong)+":")
		request.Header.Set("Date", object.Modified.UTC().Format(http.TimeFormat))
	})
	return err
}

// Size asks how large a stored object is.
func (r *Receiver) Size(ctx context.Context, key string) (int64, error) {
	size, err := r.do(ctx, http.MethodHead, key, func(*http.Request) {})
	if err == nil && size < 0 {
		return 0, &Error{Refused, r.base.Host + " answered HEAD with no Content-Length"}
	}
	return size, err
}

// Remove deletes an object.
func (r *Receiver) Remove(ctx context.Context, key string) error {
	_, err := r.do(ctx, http.MethodDelete, key, func(*http.Request) {})
	return err
}

func (r *Receiver) do(ctx context.Context, method, key string, prepare func(*http.Request)) (length int64, err error) {
	token, err := r.token()
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, method, r.ID()+(&url.URL{Path: "/" + key}).EscapedPath(), nil)
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("User-Agent", "gpuagent/"+version.String())
	prepare(request)
	response, err := r.client.Do(request)
	if err != nil {
		return 0, r.secrets.hideIn(unanswered(err, r.base.Host))
	}
	defer func() { _ = response.Body.Close() }()
	_, _ = io.CopyN(io.Discard, response.Body, longestReply) // so that the connection can be used again
	return response.ContentLength, r.judge(method, response.StatusCode)
}

// judge quotes nothing of the reply, which may echo the request.
func (r *Receiver) judge(method string, status int) error {
	message := fmt.Sprintf("%s answered %s with %d %s", r.base.Host, method, status, http.StatusText(status))
	switch {
	case status/100 == 2:
		return nil
	case method != http.MethodPut && (status == http.StatusNotFound || status == http.StatusGone):
		return &Error{Missing, message}
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		message += "; check the bearer token"
	case status/100 == 3:
		message += "; redirects are not followed, so give the final address"
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		message += "; check the address, and that the receiver takes " + method
	}
	return &Error{kindOfStatus(status), message}
}
