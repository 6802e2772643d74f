package fakekube

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Token is the only one that the API takes.
const Token = "a-service-account-token"

// Pod is a pod with the containers "main" and "sidecar".
type Pod struct {
	Namespace, Name, UID string
	OwnerKind, OwnerName string // the owner's UID is its name after "uid-"
	Labels               map[string]string
	Rank                 string // as a variable in its spec

	Phase    string // Running if empty
	ExitCode int    // of main, once the phase is not Running
	Reason   string // main's
	Cause    string // the pod's
}

func (p Pod) json(version int) string {
	labels, _ := json.Marshal(p.Labels)
	owners, phase, state := "", "Running", `{"running":{}}`
	if p.OwnerName != "" {
		owners = fmt.Sprintf(`{"kind":%q,"name":%q,"uid":%q,"controller":true}`, p.OwnerKind, p.OwnerName,
			"uid-"+p.OwnerName)
	}
	if p.Phase != "" {
		phase = p.Phase
		state = fmt.Sprintf(`{"terminated":{"exitCode":%d,"reason":%q,"finishedAt":%q}}`, p.ExitCode, p.Reason,
			time.Now().UTC().Format(time.RFC3339))
	}
	return fmt.Sprintf(`{"kind":"Pod","metadata":{"namespace":%q,"name":%q,"uid":%q,"resourceVersion":"%d",`+
		`"labels":%s,"ownerReferences":[%s]},`+
		`"spec":{"containers":[{"name":"main","env":[{"name":"RANK","value":%q}]}]},"status":{"phase":%q,"reason":%q,`+
		`"containerStatuses":[{"name":"sidecar","state":{"terminated":{"exitCode":99,"finishedAt":null}}},`+
		`{"name":"main","state":%s}]}}`,
		p.Namespace, p.Name, p.UID, version, labels, owners, p.Rank, phase, p.Cause, state)
}

// API lists and watches one node's pods, over TLS.
type API struct {
	URL, CA   string // the latter in PEM
	Forbidden atomic.Bool

	mutex  sync.Mutex
	pods   map[string]string // by UID
	events []string          // the version after each is its position from 1
}

// StartAPI fails the test on any request but for the node's pods.
func StartAPI(t testing.TB, node string) *API {
	a := &API{pods: map[string]string{}}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case r.Method != http.MethodGet || r.URL.Path != "/api/v1/pods" ||
			query.Get("fieldSelector") != "spec.nodeName="+node:
			t.Errorf("the API server got %s %s", r.Method, r.URL)
			w.WriteHeader(http.StatusNotFound)
		case r.Header.Get("Authorization") != "Bearer "+Token || a.Forbidden.Load():
			w.WriteHeader(http.StatusForbidden)
		case query.Get("watch") == "true":
			a.watch(w, r)
		default:
			a.mutex.Lock()
			defer a.mutex.Unlock()
			_, _ = fmt.Fprintf(w, `{"metadata":{"resourceVersion":"%d"},"items":[%s]}`, len(a.events),
				strings.Join(slices.Collect(maps.Values(a.pods)), ","))
		}
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	a.URL = server.URL
	a.CA = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	return a
}

func (a *API) watch(w http.ResponseWriter, r *http.Request) {
	for sent, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion")); r.Context().Err() == nil; time.Sleep(
		20 * time.Millisecond) {
		a.mutex.Lock()
		events := a.events[sent:]
		a.mutex.Unlock()
		for _, event := range events {
			_, _ = fmt.Fprintln(w, event)
		}
		sent += len(events)
		_ = http.NewResponseController(w).Flush()
	}
}

// Put adds or changes a pod.
func (a *API) Put(pod Pod) { a.change("MODIFIED", pod) }

// Delete removes a pod, with a last status.
func (a *API) Delete(pod Pod) { a.change("DELETED", pod) }

func (a *API) change(kind string, pod Pod) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.pods[pod.UID] == "" {
		kind = "ADDED"
	}
	a.pods[pod.UID] = pod.json(len(a.events) + 1)
	a.events = append(a.events, fmt.Sprintf(`{"type":%q,"object":%s}`, kind, a.pods[pod.UID]))
	if kind == "DELETED" {
		delete(a.pods, pod.UID)
	}
}
