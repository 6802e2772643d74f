package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/retry"
)

const (
	serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount/"
	answerTimeout     = 15 * time.Second
	// The server is asked to end a watch after this long, so one that lasts much longer is dead.
	watchLength  = 5 * time.Minute
	longestRetry = 15 * time.Second
)

// APIOptions say how to reach the API server. In a pod, what is empty comes from its service account.
type APIOptions struct{ URL, TokenFile, CAFile string }

// API reads one node's pods.
type API struct {
	pods      *url.URL
	node      string
	tokenFile string
	client    *http.Client
}

// PodNews is one change, with one field set.
type PodNews struct {
	All              []*Pod // not nil after a listing
	Changed, Deleted *Pod
	Err              error
}

// NewAPI is nil outside a cluster, and in a pod that has no token, unless a URL is given.
func NewAPI(options APIOptions, node string) (*API, error) {
	if options.URL == "" {
		host := os.Getenv("KUBERNETES_SERVICE_HOST")
		options.TokenFile = cmp.Or(options.TokenFile, serviceAccountDir+"token")
		options.CAFile = cmp.Or(options.CAFile, serviceAccountDir+"ca.crt")
		if host == "" || !exists(options.TokenFile) {
			return nil, nil
		}
		options.URL = "https://" + net.JoinHostPort(host, cmp.Or(os.Getenv("KUBERNETES_SERVICE_PORT"), "443"))
	}
	server, err := url.Parse(options.URL)
	if err != nil || server.Host == "" || server.Scheme != "https" && server.Scheme != "http" {
		return nil, errors.New("the API server's address must be a URL such as https://HOST:6443")
	}
	transport := &http.Transport{
		ResponseHeaderTimeout: answerTimeout, TLSHandshakeTimeout: answerTimeout,
		DialContext: (&net.Dialer{Timeout: answerTimeout}).DialContext,
	}
	if options.CAFile != "" {
		certificates, err := os.ReadFile(options.CAFile)
		if err != nil {
			return nil, fmt.Errorf("cannot read the API server's certificate authority: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("%s has no certificate in PEM form", options.CAFile)
		}
	}
	return &API{
		pods: server.JoinPath("api/v1/pods"), node: node, tokenFile: options.TokenFile,
		client: &http.Client{Transport: transport},
	}, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Watch sends the node's pods, and then their changes, until ctx ends.
func (a *API) Watch(ctx context.Context, news chan<- PodNews) {
	tell := func(n PodNews) {
		select {
		case news <- n:
		case <-ctx.Done():
		}
	}
	backoff := retry.Network()
	backoff.MaxInterval = longestRetry
	for ctx.Err() == nil {
		if err := a.listAndWatch(ctx, tell); err == nil {
			backoff.Reset()
		} else if ctx.Err() == nil {
			tell(PodNews{Err: err})
		}
		retry.Sleep(ctx, backoff.NextBackOff())
	}
}

func (a *API) listAndWatch(ctx context.Context, tell func(PodNews)) error {
	var list struct {
		Metadata struct{ ResourceVersion string }
		Items    []*Pod
	}
	// Version 0 is served from the API server's cache, which spares etcd a scan for each node.
	err := a.get(ctx, url.Values{"resourceVersion": {"0"}}, 2*answerTimeout, func(body *json.Decoder) error {
		return body.Decode(&list)
	})
	if err != nil {
		return err
	}
	all := []*Pod{}
	for _, pod := range list.Items {
		if pod != nil {
			all = append(all, pod)
		}
	}
	tell(PodNews{All: all})
	// Going on from the last version misses no deletion, and with it no exit status.
	for version := list.Metadata.ResourceVersion; ; {
		began := time.Now()
		query := url.Values{
			"watch": {"true"}, "resourceVersion": {version}, "allowWatchBookmarks": {"true"},
			"timeoutSeconds": {fmt.Sprint(watchLength.Seconds())},
		}
		err := a.get(ctx, query, watchLength+answerTimeout, func(body *json.Decoder) error {
			return relay(body, &version, tell)
		})
		if errors.Is(err, errExpired) {
			return nil
		} else if err != nil || time.Since(began) < time.Second {
			return err
		}
	}
}

var errExpired = errors.New("the watch has expired")

func relay(body *json.Decoder, version *string, tell func(PodNews)) error {
	for {
		var event struct {
			Type   string
			Object json.RawMessage
		}
		if err := body.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else if event.Type == "ERROR" {
			return errExpired
		}
		pod := &Pod{}
		if err := json.Unmarshal(event.Object, pod); err != nil {
			return err
		}
		*version = pod.Metadata.ResourceVersion
		switch event.Type {
		case "ADDED", "MODIFIED":
			tell(PodNews{Changed: pod})
		case "DELETED":
			tell(PodNews{Deleted: pod})
		}
	}
}

func (a *API) get(ctx context.Context, query url.Values, timeout time.Duration, read func(*json.Decoder) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	query.Set("fieldSelector", "spec.nodeName="+a.node)
	address := *a.pods
	address.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	if a.tokenFile != "" { // read each time, since the kubelet renews it
		token, err := os.ReadFile(a.tokenFile)
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	}
	response, err := a.client.Do(request)
	if failed, is := errors.AsType[*url.Error](err); is {
		return failed.Err
	} else if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	switch response.StatusCode {
	case http.StatusOK:
		return read(json.NewDecoder(response.Body))
	case http.StatusGone:
		return errExpired
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%s; the agent's service account needs list and watch on pods, in all namespaces",
			response.Status)
	default:
		return errors.New(response.Status)
	}
}
