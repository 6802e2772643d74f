package doctor

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/collect/slurmctl"
)

const (
	controllerTimeout = 10 * time.Second
	maxScriptBytes    = 1 << 20
	// maxScriptDepth follows a site's script to ours.
	maxScriptDepth = 2
	installAdvice  = "On each compute node, run: make -C contrib/slurm-prolog install"
)

var (
	// From Slurm 24.05 there may be several, as Prolog[0].
	slurmSetting = regexp.MustCompile(`(?m)^(\w+)(?:\[\d+\])?\s+= (.*)$`)
	commentLine  = regexp.MustCompile(`(?m)^\s*#.*$`)
	absolutePath = regexp.MustCompile(`/[^\s'";&|<>()]+`)
	hookCall     = regexp.MustCompile(`(?:'([^']*gpuwrap)'|"([^"]*gpuwrap)"|(\S*gpuwrap))\s+hook\s+(prolog|epilog)`)
)

// examineSlurm takes the settings from the controller, since slurm.conf may have changed since it was read.
func (r *Report) examineSlurm(hook config.Hook) {
	bin := []string{hook.SlurmBin}
	output, err := slurmctl.Run(bin, controllerTimeout, "scontrol", "show", "config")
	if err != nil {
		r.fail(fmt.Sprintf("cannot ask Slurm for its settings: %v", err), "Run this on a compute node of the cluster.")
		return
	}
	settings := map[string][]string{}
	for _, match := range slurmSetting.FindAllStringSubmatch(output, -1) {
		if value := strings.TrimSpace(match[2]); value != "(null)" {
			settings[match[1]] = append(settings[match[1]], value)
		}
	}
	r.Hooks.Prolog = r.examineStage("Prolog", settings["Prolog"])
	r.Hooks.Epilog = r.examineStage("Epilog", settings["Epilog"])
	if !strings.Contains(strings.Join(settings["PrologFlags"], ","), "Alloc") {
		r.warn("PrologFlags lacks Alloc, so a node is recorded only from its first step, and not if it runs none",
			"Add PrologFlags=Alloc to slurm.conf.")
	}
	if hook.Guard.Enabled() && strings.Contains(strings.Join(settings["PrivateData"], ","), "jobs") {
		r.warn("PrivateData hides jobs, and the guard does nothing to a job that hook_user cannot see",
			"Make that account an operator: sacctmgr modify user "+hook.User+" set AdminLevel=Operator")
	}
}

// examineStage gives the script that runs gpuwrap.
func (r *Report) examineStage(stage string, patterns []string) string {
	if len(patterns) == 0 {
		r.fail("Slurm has no "+stage, fmt.Sprintf("Add %s=/etc/slurm/%s.d/* to slurm.conf, then: scontrol reconfigure",
			stage, strings.ToLower(stage)))
		return ""
	}
	scripts, program := findHook(patterns, strings.ToLower(stage), maxScriptDepth)
	if scripts == nil {
		r.fail(fmt.Sprintf("nothing in %s=%s runs gpuwrap on this node", stage, strings.Join(patterns, ",")),
			installAdvice)
		return ""
	}
	ours := scripts[len(scripts)-1]
	if filepath.IsAbs(program) {
		scripts = append(scripts, program)
	}
	for _, path := range scripts {
		r.examineExecutable(stage, path)
	}
	return ours
}

// findHook gives the scripts that lead to a call of gpuwrap's hook, and the program in that call.
func findHook(patterns []string, stage string, depth int) (scripts []string, program string) {
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			script := readScript(path)
			for _, call := range hookCall.FindAllStringSubmatch(script, -1) {
				if call[4] == stage {
					return []string{path}, call[1] + call[2] + call[3]
				}
			}
			if depth == 1 {
				continue
			}
			scripts, program = findHook(absolutePath.FindAllString(script, -1), stage, depth-1)
			if scripts != nil {
				return slices.Insert(scripts, 0, path), program
			}
		}
	}
	return nil, ""
}

// readScript leaves out comments. It is empty for what is no script.
func readScript(path string) string {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxScriptBytes {
		return ""
	}
	data, _ := os.ReadFile(path)
	return commentLine.ReplaceAllString(string(data), "")
}

func (r *Report) examineExecutable(stage, path string) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		r.fail(fmt.Sprintf("the %s cannot run gpuwrap: %v", stage, err),
			"Install gpuwrap there, or install the hooks again with the right BINDIR.")
	case info.Mode()&0o111 == 0:
		r.fail(fmt.Sprintf("%s is not executable, so the %s fails", path, stage), "chmod 755 "+path)
	case othersCanChange(info):
		r.fail(fmt.Sprintf("the %s runs %s as root, and others than root can change it", stage, path),
			"chown root "+path+"; chmod go-w "+path)
	}
}

func othersCanChange(info fs.FileInfo) bool {
	stat := info.Sys().(*syscall.Stat_t)
	return stat.Uid != 0 || info.Mode()&0o002 != 0 || info.Mode()&0o020 != 0 && stat.Gid != 0
}
