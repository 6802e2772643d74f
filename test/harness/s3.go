package harness

import (
	"encoding/xml"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// The one account that the test S3 server knows.
const (
	S3AccessKey = "test-access-key"
	S3SecretKey = "test-secret-key"
)

// grpcPortOffset is how far above each of its HTTP ports SeaweedFS opens another.
const grpcPortOffset = 10000

// Offline returns the same lab in a network namespace of its own, which has only loopback.
func (l *Lab) Offline() *Lab {
	l.T.Helper()
	NeedRoot(l.T)
	holder := l.hold("offline", "ip link set lo up", "--net")
	other := *l
	other.Prefix = []string{"nsenter", fmt.Sprintf("--net=/proc/%d/ns/net", holder.PID), "--"}
	return &other
}

// S3 is a real SeaweedFS server.
type S3 struct {
	Endpoint string // for AWS_ENDPOINT_URL
	lab      *Lab
	command  []string
	log      string
	pid      int
	kill     func()
}

// StartS3 starts a server with one bucket. It runs behind the lab's Prefix, which must lead to a private network,
// as Offline's does. It listens on the address ip of that network, and ends with the test.
func (l *Lab) StartS3(ip, bucket string) *S3 {
	l.T.Helper()
	Tool(l.T, "", "curl")
	if len(l.Prefix) == 0 {
		l.T.Fatal("SeaweedFS opens many ports with no password; start it in a private network")
	}
	// Its sockets in /tmp are named after its ports, so servers in different networks still need different ones.
	port := 11000 + 10*rand.IntN(1000)
	name := "s3-" + strconv.Itoa(port)
	Must(l.T, os.Mkdir(l.Path(name), 0o755))
	s := &S3{Endpoint: fmt.Sprintf("http://%s:%d", ip, port), log: name + ".log"}
	s.lab = l.With("AWS_ACCESS_KEY_ID="+S3AccessKey, "AWS_SECRET_ACCESS_KEY="+S3SecretKey,
		"AWS_EC2_METADATA_DISABLED=true")
	s.command = []string{
		Tool(l.T, "s3", "weed"), "-logtostderr", "server", "-dir=" + l.Path(name), "-ip=" + ip, "-ip.bind=" + ip, "-s3",
		"-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=100",
		"-volume.minFreeSpace=0", "-s3.port.iceberg=0",
	}
	for i, service := range []string{"s3", "master", "volume", "filer"} {
		s.command = append(s.command, fmt.Sprintf("-%s.port=%d", service, port+i))
	}
	l.T.Cleanup(func() {
		for offset := range 4 {
			for _, own := range []int{port + offset, port + offset + grpcPortOffset} {
				sockets, _ := filepath.Glob(fmt.Sprintf("/tmp/seaweedfs-*-%d.sock", own))
				for _, socket := range sockets {
					_ = os.Remove(socket)
				}
			}
		}
		if log := l.Read(s.log); l.T.Failed() {
			l.T.Logf("the end of SeaweedFS's log:\n%s", log[max(0, len(log)-2000):])
		}
	})
	s.Start(bucket)
	return s
}

// Env is what a client needs.
func (s *S3) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + s.Endpoint, "AWS_ACCESS_KEY_ID=" + S3AccessKey, "AWS_SECRET_ACCESS_KEY=" + S3SecretKey,
	}
}

// Start starts the server again after Kill, and waits until the bucket takes data.
func (s *S3) Start(bucket string) {
	l := s.lab
	l.T.Helper()
	log, err := os.OpenFile(l.Path(s.log), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	Must(l.T, err)
	command := l.Command(s.command...)
	command.Stdout, command.Stderr = log, log
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	Must(l.T, errors.Join(command.Start(), log.Close()))
	// Not a Process of the lab, which would be killed as overdue in a long test.
	s.pid = command.Process.Pid
	s.kill = sync.OnceFunc(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		_ = command.Wait()
	})
	l.T.Cleanup(s.kill)
	l.Await("SeaweedFS", func() bool {
		s.Request("PUT", bucket) // which fails if it exists
		return s.Request("PUT", bucket+"/probe", "--data-binary", strings.Repeat("x", 4096)).Code == 0 &&
			s.Request("DELETE", bucket+"/probe").Code == 0
	})
}

// Kill ends the server as a crash would. Its data stays.
func (s *S3) Kill() { s.kill() }

// Freeze leaves connections open and unanswered until thaw is called.
func (s *S3) Freeze() (thaw func()) {
	Must(s.lab.T, syscall.Kill(-s.pid, syscall.SIGSTOP))
	return func() { Must(s.lab.T, syscall.Kill(-s.pid, syscall.SIGCONT)) }
}

// Request signs with curl, so that tests do not see the bucket through the product's own client. path is BUCKET[/KEY].
func (s *S3) Request(method, path string, curlFlags ...string) Result {
	return s.lab.Try(slices.Concat([]string{
		"curl", "-fsS", "--max-time", "20", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user",
		S3AccessKey + ":" + S3SecretKey,
		"-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-H", "Content-Type: application/octet-stream", "-X", method,
		s.Endpoint + "/" + path,
	}, curlFlags)...)
}

// Objects gives the size of each of a bucket's objects, of which there may be up to a thousand.
func (s *S3) Objects(bucket string) map[string]int64 {
	s.lab.T.Helper()
	var listing struct {
		IsTruncated bool
		Contents    []struct {
			Key  string
			Size int64
		}
	}
	result := s.Request("GET", bucket+"?list-type=2")
	if err := xml.Unmarshal([]byte(result.Stdout), &listing); err != nil || listing.IsTruncated {
		s.lab.T.Fatalf("cannot list %s: %v", bucket, result)
	}
	sizes := map[string]int64{}
	for _, object := range listing.Contents {
		sizes[object.Key] = object.Size
	}
	return sizes
}
