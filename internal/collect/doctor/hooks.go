package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/base/version"
	"github.com/gpuwrap/gpuwrap/internal/collect/slurmhook"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const storeTimeout = 10 * time.Second

// Hooks is how the site's Slurm hooks are installed, as this node sees it.
type Hooks struct {
	SiteDir string `json:"site_dir"`
	User    string `json:"user"`
	// Prolog and Epilog are the scripts that run gpuwrap, or empty.
	Prolog string `json:"prolog"`
	Epilog string `json:"epilog"`
	Guard  bool   `json:"guard"`
}

// ExamineHooks checks the site's hooks, and nothing of a job. It changes nothing.
func ExamineHooks(settings config.Settings, settingWarnings []string) *Report {
	r := &Report{
		FormatVersion: record.FormatVersion, Version: version.String(), OK: true, GPUs: []GPU{}, Problems: []Problem{},
		IntervalS: settings.Hook.Interval.Seconds(), hooksOnly: true,
	}
	for _, warning := range settingWarnings {
		r.warn(warning, "Correct or remove that setting.")
	}
	r.examineHooks(settings)
	return r
}

// noteHooks adds the hooks' faults as warnings, since a wrapper records without them.
func (r *Report) noteHooks(settings config.Settings) {
	hooks := ExamineHooks(settings, nil)
	r.Hooks = hooks.Hooks
	for _, problem := range hooks.Problems {
		r.warn("the site's hooks: "+problem.Message, problem.Advice)
	}
}

func (r *Report) examineHooks(settings config.Settings) {
	hook := settings.Hook
	r.Hooks = &Hooks{SiteDir: settings.SiteDir, User: hook.User, Guard: hook.Guard.Enabled()}
	account, err := user.Lookup(hook.User)
	if err != nil {
		r.fail(fmt.Sprintf("hook_user %q is no account on this node", hook.User),
			"Create it, with the same uid on every node: useradd --system "+hook.User)
	} else if account.Uid == "0" {
		r.warn("hook_user is root, so root writes the store", "Name a service account: useradd --system gpuwrap")
	}
	if _, err := user.LookupGroup(hook.Group); hook.Group != "" && err != nil {
		r.fail(fmt.Sprintf("hook_group %q is no group on this node", hook.Group),
			"Name the group of the admins who may read everyone's records.")
	}
	r.examineSiteDir(settings.SiteDir, account)
	r.examineSlurm(hook)
	r.examineHookLog()
}

func (r *Report) examineSiteDir(dir string, account *user.User) {
	if dir == "" {
		r.fail("no site_dir is set, so the hooks record nothing", "Set site_dir in /etc/gpuwrap/gpuwrap.conf.")
		return
	}
	create := "install -d -o " + r.Hooks.User + " -m 755 " + dir
	info, err := within(storeTimeout, func() (fs.FileInfo, error) { return os.Stat(dir) })
	if err == nil && !info.IsDir() {
		err = errors.New(dir + " is not a directory")
	}
	if err != nil {
		r.fail(fmt.Sprintf("site_dir cannot be used: %v", err), "Mount it, or create it: "+create)
		return
	}
	switch mode := info.Mode().Perm(); {
	case account != nil && !canWrite(account, info):
		r.fail(fmt.Sprintf("%s cannot write to site_dir %s", account.Username, dir), "Give it to that account: "+create)
	case mode&0o002 != 0:
		r.warn("any user can write to site_dir "+dir, "Close it: chmod 755 "+dir)
	case mode&0o005 != 0o005:
		r.warn("users cannot list site_dir "+dir+", so they cannot see their own runs", "Open it: chmod 755 "+dir)
	}
	if _, err := unix.Getxattr(dir, "system.posix_acl_access", nil); errors.Is(err, unix.ENOTSUP) {
		r.warn("site_dir has no POSIX ACLs, so only hook_group can read the records",
			"Mount it with ACLs, or grant each user their directory by hand.")
	}
	if filesystem := filesystemOf(dir); slices.Contains(localTypes, filesystem) {
		r.warn(fmt.Sprintf("site_dir is on %s, which other nodes probably cannot see", filesystem),
			"Put it on shared storage.")
	}
}

// canWrite goes by the mode alone.
func canWrite(account *user.User, dir fs.FileInfo) bool {
	stat, mode := dir.Sys().(*syscall.Stat_t), dir.Mode().Perm()
	groups, _ := account.GroupIds()
	switch {
	case account.Uid == "0":
		return true
	case account.Uid == strconv.Itoa(int(stat.Uid)):
		mode >>= 6
	case slices.Contains(groups, strconv.Itoa(int(stat.Gid))):
		mode >>= 3
	}
	return mode&0o3 == 0o3
}

// examineHookLog tells of the last fault. Only root can read the log.
func (r *Report) examineHookLog() {
	path := filepath.Join(slurmhook.StateDir, "hook.log")
	log, _ := os.ReadFile(path)
	last := ""
	for line := range strings.Lines(string(log)) {
		if !strings.Contains(line, "gpuwrap: guard: ") {
			last = strings.TrimSpace(line)
		}
	}
	if last != "" {
		r.warn(fmt.Sprintf("the hooks have logged faults; the last is: %.300s", last),
			"Read "+path+", and remove it once they are fixed.")
	}
}

func (h *Hooks) describe() [][2]string {
	guard := "off"
	if h.Guard {
		guard = "on"
	}
	return [][2]string{
		{"Prolog", cmp.Or(h.Prolog, "not found")}, {"Epilog", cmp.Or(h.Epilog, "not found")},
		{"Site store", cmp.Or(h.SiteDir, "not set") + ", written by " + h.User}, {"Site guard", guard},
	}
}
