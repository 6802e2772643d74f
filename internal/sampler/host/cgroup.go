package host

import (
	"bytes"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	mib = 1 << 20
	// Pressure and the kinds of memory cost the kernel a sum over all cores, so they are read once in so many ticks.
	slowTicks = 5
	// A cgroup that holds no more than this besides the job's processes, when they start, was made for them.
	strangersMiB = 64
	// A change of this share in a cgroup's memory has its page cache read again at once.
	notableChange = 0.01
)

// cgroups reads the job's use and limits. A file with no path reads as empty.
type cgroups struct {
	quota     cgroup.Limit
	cpuStat   procFile // of the cgroup with the quota
	cpuPool   float64
	periods   counter
	throttled counter

	jobCPU     procFile // of a Slurm job's cgroup
	cpuV1      bool
	cpuSeconds counter

	memory       cgroup.Group
	memoryLimit  cgroup.Limit
	memoryDir    string // set if it is the job's own
	memoryPool   float64
	usage, stat  procFile
	usageThen    float64 // when the cache was read
	cache        float64
	pressureFile [len(pressures)]procFile
	stalled      [len(pressures)]counter

	fast, slow pace
	buffer     [4096]byte
}

var pressures = [...]struct {
	file  string
	field record.Field
}{
	{"cpu.pressure", record.HostCPUPressure}, {"memory.pressure", record.HostMemoryPressure},
	{"io.pressure", record.HostIOPressure},
}

// find takes the resident memory of the job's processes, to tell whether anything else is in their cgroup.
func (c *cgroups) find(groups cgroup.Groups, scheduler record.Orchestrator, residentMiB float64) {
	c.close()
	c.quota = groups.Controller("cpu").CPUQuota()
	c.cpuStat, c.cpuPool = fileIn(c.quota.Dir, "cpu.stat"), inodeOf(c.quota.Dir)
	if accounting, inJob := groups.Controller("cpuacct").UpToSlurmJob(); inJob && scheduler == record.Slurm {
		c.jobCPU, c.cpuV1 = fileIn(outermost(accounting), "cpu.stat"), accounting.V1
		if c.cpuV1 {
			c.jobCPU = fileIn(outermost(accounting), "cpuacct.usage")
		}
	}
	unified, inJob := groups.Unified().UpToSlurmJob()
	if !inJob {
		unified.Dirs = unified.Dirs[:min(1, len(unified.Dirs))]
	}
	for i, pressure := range pressures {
		c.pressureFile[i] = fileIn(outermost(unified), pressure.file)
	}
	c.findMemory(groups.Controller("memory"), scheduler, residentMiB)
}

func outermost(group cgroup.Group) string {
	if len(group.Dirs) == 0 {
		return ""
	}
	return group.Dirs[len(group.Dirs)-1]
}

func fileIn(dir, name string) procFile {
	if dir == "" {
		return procFile{}
	}
	return procFile{path: filepath.Join(dir, name)}
}

// findMemory picks the cgroup whose limit binds. Its use is the job's only if nothing else is in it.
func (c *cgroups) findMemory(memory cgroup.Group, scheduler record.Orchestrator, residentMiB float64) {
	memory, inJob := memory.UpToSlurmJob()
	c.memory, c.memoryLimit = memory, memory.MemoryLimit()
	dir := c.memoryLimit.Dir
	switch {
	case dir != "":
	case inJob:
		dir = outermost(memory)
	case scheduler == record.Kubernetes && len(memory.Dirs) > 0:
		dir = memory.Dirs[0]
	default:
		return
	}
	c.usage, c.stat = fileIn(dir, "memory.current"), fileIn(dir, "memory.stat")
	if memory.V1 {
		c.usage = fileIn(dir, "memory.usage_in_bytes")
	}
	isSlice := strings.HasSuffix(dir, ".slice") // systemd's groups of groups, such as a user's
	switch {
	case inJob && scheduler == record.Slurm, scheduler == record.Kubernetes, dir == c.memoryDir,
		!isSlice && c.memoryUsedMiB(true) <= residentMiB+strangersMiB:
		c.memoryDir, c.memoryPool = dir, inodeOf(dir)
	case scheduler != record.Standalone:
		c.memoryLimit = cgroup.Limit{Value: math.Inf(1)} // the limit of the scheduler's daemon, or of all its jobs
		fallthrough
	default:
		c.memoryDir = ""
	}
}

// inodeOf tells cgroups apart even where each container calls its own the root.
func inodeOf(dir string) float64 {
	var info unix.Stat_t
	_ = unix.Stat(dir, &info)
	return float64(uint32(info.Ino))
}

func (c *cgroups) number(file *procFile) float64 {
	text := file.read(c.buffer[:])
	return orUnknown(float64(leadingNumber(text)), len(text) > 0)
}

// memoryUsedMiB leaves out the page cache, which the kernel gives back before it kills.
func (c *cgroups) memoryUsedMiB(afresh bool) float64 {
	usage := c.number(&c.usage)
	if afresh || math.Abs(usage-c.usageThen) > notableChange*usage {
		stat, prefix := c.stat.read(c.buffer[:]), ""
		if c.memory.V1 {
			prefix = "total_"
		}
		active := orUnknown(cgroup.FieldIn(stat, prefix+"active_file"))
		inactive := orUnknown(cgroup.FieldIn(stat, prefix+"inactive_file"))
		c.usageThen, c.cache = usage, active+inactive
	}
	return max(0, usage-c.cache) / mib
}

func (c *cgroups) read(now record.Time, row *record.StreamRow) {
	if !c.fast.isDue(now) {
		return
	}
	c.fast.rest(now, 1)
	slowDue := c.slow.isDue(now)
	row.Set(record.HostMemory, unknown)
	if c.memoryDir != "" {
		row.Set(record.HostMemory, c.memoryUsedMiB(slowDue))
	}
	c.readCPU(now, row)
	if slowDue {
		c.readPressure(now, row)
	}
}

func (c *cgroups) readCPU(now record.Time, row *record.StreamRow) {
	stat := c.cpuStat.read(c.buffer[:])
	periods := c.periods.gain(orUnknown(cgroup.FieldIn(stat, "nr_periods")), now)
	throttled := c.throttled.gain(orUnknown(cgroup.FieldIn(stat, "nr_throttled")), now)
	row.Set(record.HostThrottled, 100*min(1, throttled/max(1, periods)))

	var seconds float64
	if c.cpuV1 {
		seconds = c.number(&c.jobCPU) / 1e9
	} else {
		seconds = orUnknown(cgroup.FieldIn(c.jobCPU.read(c.buffer[:]), "usage_usec")) / 1e6
	}
	row.Set(record.HostCgroupCPU, 100*c.cpuSeconds.rate(seconds, now))
}

func (c *cgroups) readPressure(now record.Time, row *record.StreamRow) {
	if c.stalled[0].at != 0 { // the first reading gives no rate, so the second follows at once
		c.slow.rest(now, slowTicks)
	}
	for i, pressure := range pressures {
		_, total, found := bytes.Cut(c.pressureFile[i].read(c.buffer[:]), []byte("total=")) // the line "some" is first
		seconds := orUnknown(float64(leadingNumber(total))/1e6, found)
		row.Set(pressure.field, min(100, 100*c.stalled[i].rate(seconds, now)))
	}
}

func (c *cgroups) close() {
	for _, file := range []*procFile{&c.cpuStat, &c.jobCPU, &c.usage, &c.stat} {
		file.close()
	}
	for i := range c.pressureFile {
		c.pressureFile[i].close()
	}
}

// processesInSlurmJob lists the processes of a job's cgroup and those below it, each with 0 for its unknown threads.
func processesInSlurmJob(groups cgroup.Groups) map[int]int {
	pids := map[int]int{}
	job, inJob := groups.Controller("freezer").UpToSlurmJob()
	if !inJob {
		return pids
	}
	_ = filepath.WalkDir(outermost(job), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "cgroup.procs" {
			listed, _ := os.ReadFile(path)
			for field := range strings.FieldsSeq(string(listed)) {
				pid, _ := strconv.Atoi(field)
				pids[pid] = 0
			}
		}
		return nil
	})
	return pids
}
