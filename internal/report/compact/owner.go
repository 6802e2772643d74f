package compact

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/store"
)

// OwnerFlag carries a request from root to the process that it starts as a directory's owner.
const OwnerFlag = "as-owner"

var (
	errForeign = errors.New("it is another user's")
	errLink    = errors.New("it is a link")
)

type ownerReply struct {
	Result       Result
	FinishedRuns int // which Result leaves out of its JSON
	Error        string
}

// asOwner never lets root write in a directory that a user controls. New files then have the right owner too.
func asOwner(ctx context.Context, request userRequest) (Result, error) {
	info, err := os.Lstat(request.UserDir)
	if err != nil {
		return Result{}, err
	} else if !info.IsDir() {
		return Result{}, errLink
	}
	switch owner := info.Sys().(*syscall.Stat_t); {
	case int(owner.Uid) == os.Geteuid():
		return request.run(ctx)
	case os.Geteuid() == 0:
		return startOwner(ctx, request, credentialOf(owner))
	case owner.Uid != 0 && store.IsOwn(request.UserDir):
		return request.run(ctx)
	default:
		return Result{}, errForeign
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

func startOwner(ctx context.Context, request userRequest, credential *syscall.Credential) (Result, error) {
	encoded, err := json.Marshal(request)
	if err != nil {
		return Result{}, err
	}
	command := exec.CommandContext(ctx, "/proc/self/exe", "compact", "--"+OwnerFlag, string(encoded))
	// The owner could take the process over, so it gets neither root's terminal nor root's environment.
	command.Args[0] = os.Args[0]
	command.Stderr = struct{ io.Writer }{os.Stderr}
	command.Env = []string{"TMPDIR=" + os.TempDir()}
	command.SysProcAttr = &syscall.SysProcAttr{Credential: credential, Setsid: true, Pdeathsig: syscall.SIGTERM}
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	output, err := command.Output()
	var reply ownerReply
	if err == nil {
		err = json.Unmarshal(output, &reply)
	}
	reply.Result.FinishedRuns = reply.FinishedRuns
	if err != nil {
		return reply.Result, fmt.Errorf("the process for its owner (uid %d) failed: %w", credential.Uid, err)
	} else if reply.Error != "" {
		return reply.Result, errors.New(reply.Error)
	}
	return reply.Result, nil
}

// ServeOwner carries out the request that OwnerFlag gave, and replies on stdout.
func ServeOwner(ctx context.Context, encoded string) error {
	var request userRequest
	if err := json.Unmarshal([]byte(encoded), &request); err != nil {
		return fmt.Errorf("--%s is for compact's own use: %w", OwnerFlag, err)
	}
	var reply ownerReply
	var err error
	reply.Result, err = request.run(ctx)
	if err != nil {
		reply.Error = err.Error()
	}
	reply.FinishedRuns = reply.Result.FinishedRuns
	return json.NewEncoder(os.Stdout).Encode(reply)
}
