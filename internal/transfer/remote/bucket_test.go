package remote

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"
)

func openBucket(t *testing.T, endpoint string) *Bucket {
	t.Helper()
	for name, value := range map[string]string{"AWS_ENDPOINT_URL": endpoint, "AWS_ENDPOINT_URL_S3": "",
		"AWS_REGION": "eu-west-1", "AWS_ACCESS_KEY_ID": "test-id", "AWS_SECRET_ACCESS_KEY": "test-secret"} {
		t.Setenv(name, value)
	}
	bucket, err := BucketAddress{"runs", "lab/"}.Open(BucketOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return bucket
}

func TestAWSHost(t *testing.T) {
	const usual, dualStack = "runs.s3.eu-west-1.amazonaws.com", "runs.s3.dualstack.eu-west-1.amazonaws.com"
	for _, c := range []struct{ endpoint, useDualStack, want string }{
		{"", "", usual},
		{"https://s3.eu-west-1.amazonaws.com", "", usual},
		{"https://s3.dualstack.eu-west-1.amazonaws.com", "", dualStack},
		{"", "true", dualStack},
	} {
		t.Setenv("AWS_USE_DUALSTACK_ENDPOINT", c.useDualStack)
		// With the region given, signing an address sends nothing.
		address, err := openBucket(t, c.endpoint).core.PresignedGetObject(t.Context(), "runs", "a", time.Minute, nil)
		if err != nil || address.Host != c.want {
			t.Errorf("%+v: got %v, %v", c, address, err)
		}
	}
}

// pagedServer lists pages of the given sizes. As on S3, a page may be empty and still have a next one.
type pagedServer struct {
	sizes                    []int
	failsAt                  int // a page, if not 0
	ignoresToken, omitsToken bool
}

func (s pagedServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const tokenPrefix = "a+b/c=" // which must be escaped in a query
	page, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Query().Get("continuation-token"), tokenPrefix))
	if s.ignoresToken {
		page = 0
	}
	if page > 0 && page == s.failsAt {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	hasMore := page+1 < len(s.sizes)
	body := fmt.Appendf(nil, "<ListBucketResult><EncodingType>url</EncodingType><IsTruncated>%t</IsTruncated>", hasMore)
	if hasMore && !s.omitsToken {
		body = fmt.Appendf(body, "<NextContinuationToken>%s%d</NextContinuationToken>", tokenPrefix, page+1)
	}
	for i := range s.sizes[page] {
		key := url.QueryEscape(fmt.Sprintf("lab/a@k8s/%d+%d", page, i))
		body = fmt.Appendf(body, "<Contents><Key>%s</Key><Size>1</Size></Contents>", key)
	}
	_, _ = w.Write(append(body, "</ListBucketResult>"...))
}

func list(t *testing.T, pages pagedServer) ([]Stored, error) {
	t.Helper()
	server := httptest.NewServer(pages)
	defer server.Close()
	return openBucket(t, server.URL).List(t.Context())
}

func TestListReadsEveryPage(t *testing.T) {
	all, err := list(t, pagedServer{sizes: []int{1000, 0, 1000, 7}})
	if err != nil || len(all) != 2007 || all[2006].Key != "a@k8s/3+6" {
		t.Fatalf("got %d objects, and %v", len(all), err)
	}
}

func TestListIsWholeOrFails(t *testing.T) {
	sizes := []int{3, 3, 3}
	for _, pages := range []pagedServer{
		{sizes: sizes, failsAt: 2}, {sizes: sizes, ignoresToken: true}, {sizes: sizes, omitsToken: true},
	} {
		if all, err := list(t, pages); err == nil || all != nil {
			t.Errorf("%+v: got %d objects, and %v", pages, len(all), err)
		}
	}
}
