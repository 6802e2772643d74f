package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestPushExplainsMistakesAndShowsNoSecret(t *testing.T) {
	l := newPushLab(t)
	l.fails(l.Lab, 1, l.push(), "there is no store at")
	l.finishedRun()
	lab := l.With("AWS_ENDPOINT_URL=" + strings.TrimSuffix(l.url, "/in"))
	for args, says := range map[string]string{
		"":                       "one destination",
		"bucket":                 "want s3://BUCKET/PREFIX or https://",
		"s3://":                  "BUCKET is 3 to 63",
		"s3://runs/a/../b":       "no empty, . or .. part",
		"s3://key:secret/x@runs": "AWS_ACCESS_KEY_ID",
		strings.Replace(l.url, "//", "//me:secret@", 1): "no login or query",
		l.url + "?token=secret":                         "no login or query",
		l.url + " --every 1m":                           "need --follow",
		l.url + " --follow --every 0s":                  "at least 100ms",
		l.url + " --delete-after soon":                  "such as 7d",
		l.url + " --token-file secret":                  "cannot read --token-file",
		l.url + " --instance-credentials":               "is for S3",
	} {
		l.fails(lab, 2, strings.Fields("gpuagent push "+args), says)
	}
	l.fails(lab, 2, []string{"gpureport", "pull", "s3://key:secret@runs"}, "AWS_ACCESS_KEY_ID")
	toBucket := []string{"gpuagent", "push", "s3://runs"}
	l.fails(lab.With("AWS_SECRET_ACCESS_KEY=secret"), 2, toBucket, "set both")
	l.fails(lab.With("AWS_ENDPOINT_URL_S3=127.0.0.1:1"), 2, toBucket, "https://HOST[:PORT]")
	if result := lab.With("AWS_SHARED_CREDENTIALS_FILE=" + l.Write("keys", "[default]\nhunter2\n")).Try(
		toBucket...); result.Code != 2 || strings.Contains(result.Stderr, "hunter2") {
		t.Error(result)
	}
	l.fails(l.With("GPUWRAP_PUSH_TOKEN="), 2, l.push(), "there is no bearer token")
	l.fails(l.With("GPUWRAP_PUSH_TOKEN=a\nsecret"), 2, l.push(), "the token alone")
	l.fails(l.With("GPUWRAP_PUSH_TOKEN=wrong-secret"), 1, l.push(), "401", "check the bearer token")
	l.fails(l.With("SSL_CERT_FILE=/dev/null", "SSL_CERT_DIR=/dev/null"), 1, l.push(), "SSL_CERT_FILE")
	l.Intercept(func(w http.ResponseWriter, request *http.Request, _ http.HandlerFunc) {
		http.Redirect(w, request, "/login", http.StatusFound)
	})
	l.fails(l.Lab, 1, l.push(), "redirects are not followed")

	l.Intercept(nil)
	l.With("GPUWRAP_PUSH_TOKEN=wrong").Run(l.push("--token-file", l.Write("token", pushToken+"\n"))...)
	l.wantOnlyTheStoresFiles()
}

func TestPushGoesOnPastBadFilesAndFollowsNoLink(t *testing.T) {
	l := newPushLab(t)
	for range 2 {
		l.finishedRun()
	}
	sealed := l.Files(".parquet")
	run, private := filepath.Dir(sealed[0]), l.Elsewhere("private")
	private.Run("gpuwrap", "--", "true")
	harness.Must(t, os.Symlink(private.Files(".parquet")[0], run+"/link.parquet"))
	harness.Must(t, os.Symlink(filepath.Dir(private.Files(".parquet")[0]), run+"-link"))
	harness.Must(t, os.WriteFile(run+"/junk.parquet", []byte("junk"), 0o644))
	l.Intercept(func(w http.ResponseWriter, request *http.Request, receiver http.HandlerFunc) {
		if strings.HasSuffix(sealed[1], request.URL.Path) {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		} else {
			receiver(w, request)
		}
	})
	l.fails(l.Lab, 1, l.push("--delete-after", "0", "--yes"), "junk.parquet: it is cut short",
		"link.parquet: it is a link", "-link: it is a link", "413", "2 files could not be sent")
	if _, err := os.Stat(sealed[1]); err != nil || len(l.Keys()) != 1 || !strings.HasSuffix(sealed[0], l.Keys()[0]) {
		t.Errorf("the receiver has %q; %v", l.Keys(), err)
	}
}

func TestPushSurvivesALostCursorAndAReceiverThatKeepsEverything(t *testing.T) {
	l := newPushLab(t)
	l.Intercept(func(w http.ResponseWriter, request *http.Request, receiver http.HandlerFunc) {
		if request.Method == http.MethodPut {
			receiver(w, request)
		} else {
			w.WriteHeader(http.StatusMethodNotAllowed)
		}
	})
	job := l.runningJob()
	for _, cursor := range []string{"first", "first", "second", "first"} {
		l.AwaitGrowth()
		l.Run(l.push("--cursor-dir", l.Path(cursor))...)
	}
	for name, copied := range l.pulled("desk").Recordings() {
		if last := l.pieces()[len(l.pieces())-1]; !strings.HasPrefix(l.Recordings()[name], copied) ||
			!strings.Contains(last, fmt.Sprintf("-%010d-", len(copied))) {
			t.Errorf("%d bytes were joined from %q", len(copied), l.pieces())
		}
	}
	l.Write("stop", "")
	job.Wait()
	result := l.Run(l.push("--cursor-dir", l.Path("first"), "--delete-after", "0", "--yes")...)
	harness.Contains(t, result.Stderr, "pieces of finished journals stay", "nothing is deleted here")
	harness.WantSameRuns(l.Lab, l.pulled("desk"))
}
