package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// Both the metadata service and the bucket are mocks on loopback.
func TestInstanceCredentialsAreAskedForOnlyByTheFlag(t *testing.T) {
	l := newPushLab(t)
	l.finishedRun()
	var lookups, stored atomic.Int32
	cloud := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.HasPrefix(request.URL.Path, "/latest/") {
			lookups.Add(1)
		}
		switch path := request.URL.Path; {
		case path == "/latest/api/token":
			_, _ = fmt.Fprint(w, "session")
		case path == "/latest/meta-data/iam/security-credentials/":
			_, _ = fmt.Fprint(w, "node")
		case path == "/latest/meta-data/iam/security-credentials/node":
			_, _ = fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": "NODEKEY", "SecretAccessKey": "secret1", `+
				`"Token": "secret2", "Expiration": %q}`,
				time.Now().Add(time.Hour).Format(time.RFC3339))
		case strings.HasPrefix(path, "/runs/") && strings.Contains(request.Header.Get("Authorization"), "=NODEKEY/") &&
			request.Header.Get("X-Amz-Security-Token") == "secret2":
			stored.Add(1)
		default:
			w.WriteHeader(http.StatusForbidden)
			_, _ = fmt.Fprintf(w, "<Error><Code>AccessDenied</Code><Message>%s</Message></Error>",
				request.Header.Get("X-Amz-Security-Token"))
		}
	}))
	defer cloud.Close()
	lab := l.With("AWS_ENDPOINT_URL="+cloud.URL, "AWS_EC2_METADATA_SERVICE_ENDPOINT="+cloud.URL)
	l.fails(lab, 1, []string{"gpuagent", "push", "s3://runs"}, "there are no credentials", "--instance-credentials")
	l.fails(lab, 1, []string{"gpureport", "pull", "s3://runs"}, "there are no credentials")
	if lookups.Load() != 0 {
		t.Error("the metadata service was asked without the flag")
	}
	lab.Run("gpuagent", "push", "--instance-credentials", "s3://runs")
	l.fails(lab, 1, []string{"gpureport", "pull", "--instance-credentials", "s3://other"},
		"403 AccessDenied; check the credentials")
	if stored.Load() != 1 {
		t.Errorf("%d objects came with the instance's credentials", stored.Load())
	}
}

// mockBucket takes objects that are signed with one key. It is not S3, and checks no signature.
func mockBucket(key string, stored, refused *atomic.Int32) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		if strings.Contains(request.Header.Get("Authorization"), "="+key+"/") {
			stored.Add(1)
			return
		}
		refused.Add(1)
		w.WriteHeader(http.StatusForbidden)
		_, _ = fmt.Fprintf(w, "<Error><Code>InvalidAccessKeyId</Code><Message>%s</Message></Error>",
			request.Header.Get("Authorization"))
	}
}

// The token service, the container's endpoint and the bucket are mocks on loopback.
func TestAPodsIdentityIsUsedOnlyByTheFlagAndNeverShown(t *testing.T) {
	l := newPushLab(t)
	l.finishedRun()
	var lookups, stored, refused atomic.Int32
	expiry, routes := time.Now().Add(time.Hour).Format(time.RFC3339), http.NewServeMux()
	routes.Handle("/runs/", mockBucket("PODKEY", &stored, &refused))
	routes.HandleFunc("/container", func(w http.ResponseWriter, request *http.Request) {
		lookups.Add(1)
		if request.Header.Get("Authorization") != "good-secret" {
			http.Error(w, request.Header.Get("Authorization"), http.StatusForbidden)
			return
		}
		_, _ = fmt.Fprintf(w,
			`{"AccessKeyId": "PODKEY", "SecretAccessKey": "secret1", "Token": "secret2", "Expiration": %q}`, expiry)
	})
	routes.HandleFunc("/sts", func(w http.ResponseWriter, request *http.Request) {
		const namespace = `xmlns="https://sts.amazonaws.com/doc/2011-06-15/"`
		lookups.Add(1)
		if request.FormValue("WebIdentityToken") != "good-secret" {
			w.WriteHeader(http.StatusBadRequest)
			_, _ = fmt.Fprintf(w, "<ErrorResponse %s><Error><Code>InvalidIdentityToken</Code><Message>not "+
				"%s</Message></Error></ErrorResponse>", namespace, request.FormValue("WebIdentityToken"))
			return
		}
		_, _ = fmt.Fprintf(w, "<AssumeRoleWithWebIdentityResponse "+
			"%s><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>PODKEY</AccessKeyId>"+
			"<SecretAccessKey>secret1</SecretAccessKey><Expiration>%s</Expiration></Credentials>"+
			"</AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>", namespace, expiry)
	})
	cloud := httptest.NewServer(routes)
	defer cloud.Close()
	for prefix, variables := range map[string][]string{
		"web": {
			"AWS_WEB_IDENTITY_TOKEN_FILE=" + l.Path("identity"), "AWS_ENDPOINT_URL_STS=" + cloud.URL + "/sts",
		},
		"container": {
			"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=" + l.Path("identity"),
			"AWS_CONTAINER_CREDENTIALS_FULL_URI=" + cloud.URL + "/container",
		},
	} {
		lab := l.With("AWS_ENDPOINT_URL="+cloud.URL, "AWS_EC2_METADATA_SERVICE_ENDPOINT="+cloud.URL).With(variables...)
		push := []string{"gpuagent", "push", "s3://runs/" + prefix, "--instance-credentials"}
		lookups.Store(0)
		l.Write("identity", "stale-secret")
		l.fails(lab, 1, push[:3], "there are no credentials")
		if lookups.Load() != 0 {
			t.Errorf("%s: credentials were looked up without the flag", prefix)
		}
		l.fails(lab, 1, push, "cannot get the instance's credentials")
		l.Write("identity", "good-secret")
		lab.Run(push...)
		if stored.Swap(0) != 1 {
			t.Errorf("%s: nothing came with the pod's credentials", prefix)
		}
	}
}

func TestAFollowerTakesUpRenewedSecrets(t *testing.T) {
	l := newPushLab(t)
	l.finishedRun()
	var stored, refused atomic.Int32
	bucket := httptest.NewServer(mockBucket("new-secret", &stored, &refused))
	defer bucket.Close()
	l.Intercept(func(w http.ResponseWriter, request *http.Request, receiver http.HandlerFunc) {
		receiver(w, request)
		if len(l.Keys()) == 0 {
			refused.Add(1)
		}
	})
	const keys = "[default]\naws_secret_access_key = secret1\naws_access_key_id = "
	lab := l.With("AWS_ENDPOINT_URL="+bucket.URL, "AWS_SHARED_CREDENTIALS_FILE="+l.Path("file"))
	for _, test := range []struct {
		args         []string
		stale, fresh string
		arrived      func() bool
	}{
		{l.push("--token-file", "file"), "stale-secret", pushToken, func() bool { return len(l.Keys()) == 1 }},
		{[]string{"gpuagent", "push", "s3://runs"}, keys + "stale-secret", keys + "new-secret", func() bool {
			return stored.Load() == 1
		}},
	} {
		refused.Store(0)
		l.Write("file", test.stale)
		follower := lab.Start(append(test.args, "--follow", "--every", "100ms")...)
		l.Await("a second refusal", func() bool { return refused.Load() > 1 })
		harness.Must(t, os.Rename(l.Write("renewed", test.fresh), l.Path("file")))
		l.Await("the upload", test.arrived)
		sendTo(syscall.SIGTERM, follower.PID)
		if result := follower.Wait(); result.Code != 0 || strings.Contains(result.String(), "secret") ||
			!strings.Contains(result.Stderr, "; check the") {
			t.Errorf("%q: %v", test.args, result)
		}
	}
}
