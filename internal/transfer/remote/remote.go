// Package remote reaches the places that a store is uploaded to: an S3 bucket, or an HTTP receiver.
// No error that it returns holds a secret.
package remote

import (
	"cmp"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"
)

// Object is something to upload.
type Object struct {
	Key      string // below the destination's prefix
	Body     *io.SectionReader
	Modified time.Time
}

// checksums let the server refuse a body that was damaged on its way.
func (o Object) checksums() (md5Base64 string, sha []byte, err error) {
	weak, strong := md5.New(), sha256.New()
	if _, err := io.CopyN(io.MultiWriter(weak, strong), o.reader(), o.Body.Size()); err != nil {
		return "", nil, &Error{Kind: Rejected, message: "cannot read it: " + err.Error()}
	}
	return base64.StdEncoding.EncodeToString(weak.Sum(nil)), strong.Sum(nil), nil
}

func (o Object) reader() *io.SectionReader { return io.NewSectionReader(o.Body, 0, o.Body.Size()) }

// Kind says what an Error means for other requests.
type Kind int

// The kinds of Error.
const (
	Outage   Kind = iota // they would fail too, for a while
	Refused              // they would fail too, until someone changes a setting or a permission
	Rejected             // it concerns this object alone
	Missing              // there is no such object
)

// Error is a failed request. It keeps no cause, since that might hold a secret.
type Error struct {
	Kind    Kind
	message string
}

func (e *Error) Error() string { return e.message }

// Is makes a missing object an fs.ErrNotExist.
func (e *Error) Is(target error) bool { return target == fs.ErrNotExist && e.Kind == Missing }

// Is reports whether err is a failed request of one of the kinds.
func Is(err error, kinds ...Kind) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(kinds, failure.Kind)
}

func kindOfStatus(status int) Kind {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests:
		return Outage
	case http.StatusBadRequest, http.StatusConflict, http.StatusPreconditionFailed, http.StatusRequestEntityTooLarge,
		http.StatusRequestURITooLong, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity:
		return Rejected
	}
	if status >= http.StatusInternalServerError && status != http.StatusNotImplemented {
		return Outage
	}
	return Refused
}

// unanswered explains a request that got no response.
func unanswered(err error, host string) *Error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return &Error{
			Refused, host + ": " + err.Error() + "; for a private authority, name its certificate in SSL_CERT_FILE",
		}
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return &Error{Outage, host + " does not answer (see --timeout)"}
	}
	return &Error{Outage, "cannot reach " + host + ": " + err.Error()}
}

// newTransport gives up on a connection that is silent for that long, however long a whole transfer takes.
// 0 never does.
func newTransport(silence time.Duration) *http.Transport {
	dialer := &net.Dialer{Timeout: silence}
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, DisableCompression: true, MaxIdleConnsPerHost: 16,
		IdleConnTimeout: cmp.Or(silence/2, time.Minute),
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil || silence == 0 {
				return conn, err
			}
			return timeoutConn{conn, silence}, nil
		},
	}
}

type timeoutConn struct {
	net.Conn
	silence time.Duration
}

func (c timeoutConn) Read(buffer []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.silence))
	return c.Conn.Read(buffer)
}

func (c timeoutConn) Write(buffer []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.silence))
	return c.Conn.Write(buffer)
}
