package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/gpuwrap/gpuwrap/internal/compact"
	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/internal/text"
)

// ownerFlag carries a request from root to the process that it starts as a directory's owner.
const ownerFlag = "as-owner"

var errForeign = errors.New("it is another user's")

type ownerReply struct {
	Result compact.Result
	Error  string
}

// compactAsOwner never lets root write in a directory that a user controls. New files then have the right owner too.
func compactAsOwner(c *cli.Context, request compactRequest) (compact.Result, error) {
	info, err := os.Lstat(request.UserDir)
	if err != nil {
		return compact.Result{}, err
	} else if !info.IsDir() {
		warn("left " + text.Printable(request.UserDir) + " as it is: it is a link")
		return compact.Result{}, nil
	}
	switch owner := info.Sys().(*syscall.Stat_t); {
	case int(owner.Uid) == os.Geteuid():
		return request.run(c)
	case os.Geteuid() == 0:
		return startOwner(c, request, credentialOf(owner))
	case owner.Uid != 0 && store.IsOwn(request.UserDir):
		return request.run(c)
	default:
		return compact.Result{}, errForeign
	}
}

// credentialOf gives no group that the owner lacks, unless the owner has no account.
func credentialOf(owner *syscall.Stat_t) *syscall.Credential {
	credential := &syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}
	if account, err := user.LookupId(strconv.Itoa(int(owner.Uid))); err == nil {
		groups, _ := account.GroupIds()
		for i, group := range append([]string{account.Gid}, groups...) {
			if gid, err := strconv.ParseUint(group, 10, 32); err == nil && i == 0 {
				credential.Gid = uint32(gid)
			} else if err == nil {
				credential.Groups = append(credential.Groups, uint32(gid))
			}
		}
	}
	return credential
}

func startOwner(c *cli.Context, request compactRequest, credential *syscall.Credential) (compact.Result, error) {
	encoded, err := json.Marshal(request)
	if err != nil {
		return compact.Result{}, err
	}
	command := exec.CommandContext(c.Context, "/proc/self/exe", "compact", "--"+ownerFlag, string(encoded))
	command.Args[0], command.Stderr, command.Env = os.Args[0], os.Stderr, []string{"TERM=" + os.Getenv("TERM"), "TMPDIR=" + os.TempDir()}
	command.SysProcAttr = &syscall.SysProcAttr{Credential: credential, Pdeathsig: syscall.SIGTERM}
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	output, err := command.Output()
	var reply ownerReply
	if err != nil || json.Unmarshal(output, &reply) != nil {
		return reply.Result, fmt.Errorf("the process for its owner (uid %d) failed: %w", credential.Uid, err)
	} else if reply.Error != "" {
		return reply.Result, errors.New(reply.Error)
	}
	return reply.Result, nil
}

func serveOwner(c *cli.Context) error {
	var request compactRequest
	if err := json.Unmarshal([]byte(c.String(ownerFlag)), &request); err != nil {
		return fmt.Errorf("--%s is for compact's own use: %w", ownerFlag, err)
	}
	var reply ownerReply
	var err error
	if reply.Result, err = request.run(c); err != nil {
		reply.Error = err.Error()
	}
	return json.NewEncoder(os.Stdout).Encode(reply)
}

// meter shows progress: on a terminal as a line that changes, and elsewhere as a line now and then.
type meter struct {
	label   string
	width   int // 0 if stderr is no terminal
	period  time.Duration
	shownAt time.Time
	drawn   bool
}

func newMeter(label string, quiet bool) *meter {
	m := &meter{label: label, period: 5 * time.Second, shownAt: time.Now()}
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); quiet {
		m.period = 0
	} else if err == nil && os.Getenv("TERM") != "dumb" {
		m.width, m.period, m.shownAt = max(width, 40), 100*time.Millisecond, time.Time{}
	}
	return m
}

func (m *meter) show(doing string, done, total int) {
	if m.period == 0 || time.Since(m.shownAt) < m.period {
		return
	}
	m.shownAt, m.drawn = time.Now(), m.width > 0
	line := fmt.Sprintf("%s: %s, %s of %s", m.label, doing, text.Thousands(int64(done)), text.Thousands(int64(total)))
	if m.drawn {
		fmt.Fprintf(os.Stderr, "\r%s\x1b[K", text.Truncate(line, m.width-1))
	} else {
		fmt.Fprintln(os.Stderr, line)
	}
}

func (m *meter) clear() {
	if m.drawn {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
		m.drawn = false
	}
}
