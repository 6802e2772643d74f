//go:build integration

package integration

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func freeLoopbackAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}

// fetch posts a body if there is one. Its status is 0 if nothing answers.
func fetch(address, body string) (status int, reply string) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, _ := http.NewRequest(method, address, strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: harness.Patience}).Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	data, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(data)
}

func fetchJSON[T any](t *testing.T, address, body string) (value T) {
	t.Helper()
	status, reply := fetch(address, body)
	if status != http.StatusOK || json.Unmarshal([]byte(reply), &value) != nil {
		t.Fatalf("%s: %d %s", address, status, reply)
	}
	return value
}
