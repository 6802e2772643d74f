package kube

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
)

func TestAWatchOutlastsExpiryDamageAndANewToken(t *testing.T) {
	token := filepath.Join(t.TempDir(), "token")
	setToken := func(text string) {
		if err := os.WriteFile(token, []byte(text), 0o600); err != nil {
			t.Error(err)
		}
	}
	setToken("0\n")
	const list = `{"metadata":{"resourceVersion":"5"},"items":[null,{"metadata":{"name":"a"}}]}`
	answers := []string{
		list,
		`{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"6"}}}{"type":"ADDED",` +
			`"object":{"metadata":{"name":"b"}}}{"type":"ERROR","object":{"code":410}}`,
		list, `{"type":"DELETED","object":{"metadata":{"name":"a"}}}{"type":"ADD`, list,
	}
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		turn := int(asked.Add(1)) - 1
		if turn >= len(answers) {
			return
		}
		if got := r.Header.Get("Authorization"); got != fmt.Sprint("Bearer ", turn) ||
			r.URL.Query().Get("resourceVersion") != []string{"0", "5"}[turn%2] {
			t.Errorf("request %d is %s with %q", turn, r.URL, got)
		}
		if turn+1 < len(answers) {
			setToken(fmt.Sprint(turn + 1))
		}
		_, _ = io.WriteString(w, answers[turn])
	}))
	defer server.Close()
	api, err := NewAPI(APIOptions{URL: server.URL, TokenFile: token}, "n1")
	if err != nil {
		t.Fatal(err)
	}
	news := make(chan PodNews)
	go api.Watch(t.Context(), news)
	var got []string
	want := []string{"all 1", "changed b", "all 1", "deleted a", "unexpected EOF", "all 1"}
	for range want {
		switch n := <-news; {
		case n.All != nil:
			got = append(got, fmt.Sprint("all ", len(n.All)))
		case n.Changed != nil:
			got = append(got, "changed "+n.Changed.Metadata.Name)
		case n.Deleted != nil:
			got = append(got, "deleted "+n.Deleted.Metadata.Name)
		default:
			got = append(got, n.Err.Error())
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
