package host

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/harness"
)

type files = map[string]string

// machine is a Monitor on a fixture of /proc and /sys. Its job is this process, so that it has an affinity mask.
type machine struct {
	t       *testing.T
	root    string
	monitor *Monitor
	now     record.Time
}

var self = fmt.Sprint(os.Getpid())

func newMachine(t *testing.T, scheduler record.Orchestrator, given envdetect.Resources, fixture files) *machine {
	root := harness.WriteFiles(t, t.TempDir(), fixture)
	tree := &Tree{root: os.Getpid(), members: map[int]usage{os.Getpid(): {}}}
	return &machine{t: t, root: root, now: 1e6, monitor: NewMonitor(Options{
		Root: root, FabricRoot: root, Tree: tree, Resources: given, Interval: time.Second,
		Task: record.Task{Orchestrator: scheduler, JobID: "12"},
	})}
}

// tick changes some files, and reads a row a second after the last.
func (m *machine) tick(changes files) record.StreamRow {
	harness.WriteFiles(m.t, m.root, changes)
	m.now = m.now.Add(time.Second)
	var tree record.Values
	if m.monitor.Tree != nil {
		tree.Set(record.JobRSS, 100)
	}
	if f := m.monitor.fabric; f != nil {
		f.pace = pace{tick: time.Hour} // due, and with all the patience that a loaded machine needs
	}
	row, _ := m.monitor.Row(m.now, &tree, false)
	return row
}

func wantRow(t *testing.T, row record.StreamRow, want string) {
	t.Helper()
	for pair := range strings.FieldsSeq(want) {
		name, _, _ := strings.Cut(pair, "=")
		got := "no such column"
		for field, column := range record.HostStream.Columns {
			if value, _ := row.Get(record.Field(field)); column.Name == name {
				got = fmt.Sprintf("%s=%.4g", name, value)
			}
		}
		if got != strings.Replace(pair, "NULL", "NaN", 1) {
			t.Errorf("got %s, want %s", got, pair)
		}
	}
}

func under(dir string, some files) files {
	all := files{}
	for name, contents := range some {
		all[filepath.Join(dir, name)] = contents
	}
	return all
}

func joined(sets ...files) files {
	all := files{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

func threadFiles(tid, state, channel string, ranMS, waitedMS int) files {
	return under("proc/"+self+"/task/"+tid, files{
		"stat": tid + " (a) D (b) " + state + " 1", "wchan": channel,
		"schedstat": fmt.Sprintf("%d000000 %d000000 5\n", ranMS, waitedMS),
	})
}

func pressure(microseconds int) string {
	return fmt.Sprintf("some avg10=0.00 avg60=0.00 avg300=0.00 total=%d\nfull avg10=0.00 total=1\n", microseconds)
}

func TestWhatCannotBeReadIsNull(t *testing.T) {
	m := newMachine(t, record.Standalone, envdetect.Resources{}, nil)
	m.tick(nil)
	row := m.tick(nil)
	for field, column := range record.HostStream.Columns {
		value, known := row.Get(record.Field(field))
		if known && !strings.HasPrefix(column.Name, "job_") && column.Name != "mem_pool" {
			t.Errorf("%s is %g on a machine with no files", column.Name, value)
		}
	}
}

func TestAThrottledPod(t *testing.T) {
	m := newMachine(t, record.Kubernetes, envdetect.Resources{}, joined(
		files{"proc/" + self + "/cgroup": "0::/\n", "proc/meminfo": "MemTotal: 2097152 kB\n"},
		threadFiles(self, "R", "0", 1, 1),
		under("sys/fs/cgroup", files{
			"cpu.max": "50000 100000\n", "cpu.stat": "usage_usec 5\nnr_periods 10\nnr_throttled 2\n",
			"memory.max": "1073741824\n", "memory.current": "1048576000\n",
			"memory.stat":  "anon 1\nfile 9\ninactive_file 419430400\nactive_file 104857600\n",
			"cpu.pressure": pressure(7), "io.pressure": pressure(0),
		})))
	wantRow(t, m.tick(nil), "cpus_allocated=0.5 cgroup_mem_mib=500 mem_limit_mib=1024 node_mem_mib=2048 "+
		"cpu_throttled_pct=NULL cpu_pressure_pct=NULL")
	wantRow(t, m.tick(under("sys/fs/cgroup", files{
		"cpu.stat": "usage_usec 9\nnr_periods 20\nnr_throttled 10\n", "cpu.pressure": pressure(400007),
	})), "cpu_throttled_pct=80 cpu_pressure_pct=40 io_pressure_pct=0 mem_pressure_pct=NULL cgroup_cpu_pct=NULL")
	wantRow(t, m.tick(nil), "cpu_throttled_pct=0 cpu_pressure_pct=40")
}

func TestASlurmJobByWrapperAndByHook(t *testing.T) {
	const v1, v2 = "/slurm/uid_5/job_12", "/system.slice/slurmstepd.scope/job_12"
	for name, c := range map[string]struct{ before, after files }{
		"v1": {joined(
			files{"proc/" + self + "/cgroup": "4:memory:" + v1 + "/step_0\n3:cpu,cpuacct:" + v1 + "/step_0\n"},
			under("sys/fs/cgroup", files{
				"memory/slurm/memory.limit_in_bytes": "1048576\n", "memory" + v1 + "/step_0/tasks": "",
				"memory" + v1 + "/memory.limit_in_bytes": "629145600\n",
				"memory" + v1 + "/memory.usage_in_bytes": "524288000\n",
				"memory" + v1 + "/memory.stat": "active_file 0\ninactive_file 0\n" +
					"total_active_file 0\ntotal_inactive_file 104857600\n",
				"cpuacct" + v1 + "/cpuacct.usage": "1000000000\n", "freezer" + v1 + "/step_0/cgroup.procs": self + "\n",
			})), files{"sys/fs/cgroup/cpuacct" + v1 + "/cpuacct.usage": "3500000000\n"}},
		"v2": {joined(
			files{"proc/" + self + "/cgroup": "0::" + v2 + "/step_0/user/task_0\n"},
			under("sys/fs/cgroup"+v2, files{
				"memory.max": "629145600\n", "memory.current": "524288000\n", "cpu.stat": "usage_usec 1000000\n",
				"memory.stat": "inactive_file 104857600\nactive_file 0\n", "step_0/user/task_0/cgroup.procs": self,
			})), files{"sys/fs/cgroup" + v2 + "/cpu.stat": "usage_usec 3500000\n"}},
	} {
		for _, isHook := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " hook=", isHook), func(t *testing.T) {
				m := newMachine(t, record.Slurm, envdetect.Resources{CPUs: 6, MemoryMiB: 700}, nil)
				if isHook {
					m.monitor.Tree = nil
					if _, made := m.monitor.Row(1, &record.Values{}, false); made {
						t.Error("there is a row before the job has a cgroup")
					}
				}
				m.tick(joined(c.before, threadFiles(self, "R", "0", 1, 1)))
				wantRow(t, m.tick(joined(c.after, threadFiles(self, "R", "0", 501, 301))), "cgroup_cpu_pct=250 "+
					"cpus_allocated=6 cpu_pool=0 cgroup_mem_mib=400 mem_limit_mib=600 cpu_wait_pct=30")
			})
		}
	}
}

func TestACgroupThatHoldsOthersIsNotTheJobs(t *testing.T) {
	for _, c := range []struct {
		scheduler record.Orchestrator
		group     string
		usedMiB   int
		want      string
	}{
		{record.Standalone, "mine", 110, "cgroup_mem_mib=110 mem_limit_mib=4096"},
		{record.Standalone, "shared", 3000, "cgroup_mem_mib=NULL mem_limit_mib=4096"},
		{record.Standalone, "user-5.slice", 110, "cgroup_mem_mib=NULL mem_limit_mib=4096"},
		{record.Slurm, "slurmd.service", 3000, "cgroup_mem_mib=NULL mem_limit_mib=NULL"},
	} {
		m := newMachine(t, c.scheduler, envdetect.Resources{}, joined(
			files{"proc/" + self + "/cgroup": "0::/" + c.group}, under("sys/fs/cgroup/"+c.group, files{
				"memory.max": fmt.Sprint(4096 * mib), "memory.current": fmt.Sprint(c.usedMiB * mib),
				"memory.stat": "active_file 0\ninactive_file 0\n",
			})))
		wantRow(t, m.tick(nil), c.want)
	}
}

func TestWhatThreadsWaitFor(t *testing.T) {
	at := func(ms int) files {
		return joined(threadFiles(self, "R", "0", 1+6*ms, 3*ms), threadFiles("4999001", "S", "futex_wait", 1+ms, 2*ms),
			threadFiles("4999002", "D", "folio_wait_bit_common", 1, 0),
			threadFiles("4999003", "S", "request_wait_answer", 1, 0),
			threadFiles("4999004", "D", "os_acquire_rwlock_read", 1, 0), threadFiles("4999005", "D", "0", 1, 0))
	}
	m := newMachine(t, record.Standalone, envdetect.Resources{}, at(0))
	var mask unix.CPUSet
	harness.Must(t, unix.SchedGetaffinity(0, &mask))
	wantRow(t, m.tick(nil), fmt.Sprintf("cpu_wait_pct=NULL cpus_usable=%d cpus_allocated=%[1]d", mask.Count()))
	wantRow(t, m.tick(at(100)), "cpu_wait_pct=50 busiest_thread_pct=90 uninterruptible_pct=300 io_wait_pct=300")
	harness.Must(t, os.RemoveAll(filepath.Join(m.root, "proc", self, "task/4999002")))
	wantRow(t, m.tick(threadFiles("4999003", "S", "futex_wait", 2, 0)), "cpu_wait_pct=0 io_wait_pct=100")
}

func TestManyThreadsAreReadWithinABudget(t *testing.T) {
	const count, ticks = 300, 100
	fixture := threadFiles(self, "R", "0", 1, 1)
	for tid := range count {
		maps.Copy(fixture, threadFiles(fmt.Sprint(4999000+tid), "S", "futex_wait", 1, 0))
	}
	m, reads := newMachine(t, record.Standalone, envdetect.Resources{}, fixture), 0
	for range ticks {
		m.tick(nil)
		if m.monitor.threads.sweptAt == m.now {
			reads += m.monitor.threads.reads
		}
	}
	if reads < 3*count || reads > threadFilesPerTick*ticks+count {
		t.Errorf("%d files were read in %d ticks", reads, ticks)
	}
}

func TestAForkCountsOnlyWhatItAdds(t *testing.T) {
	tree := &Tree{}
	read := func(parent, loader int64) int64 {
		current := map[int]usage{
			1: {residentPages: parent}, 2: {parent: 1, isFork: true, residentPages: loader},
			3: {parent: 1, residentPages: 70}, 4: {parent: 99, isFork: true, residentPages: 70},
		}
		tree.noteInherited(current)
		tree.members = current
		return int64(tree.inheritedMiB() * mib / float64(os.Getpagesize()))
	}
	if first, later := read(2560, 2048), read(5120, 4096); first != 2048 || later != 2048 {
		t.Errorf("%d and then %d pages are inherited", first, later)
	}
}

func TestFabricCounters(t *testing.T) {
	const ib, efa = "sys/class/infiniband/mlx5_0/ports/1/", "sys/class/infiniband/efa_0/ports/1/hw_counters/"
	const cxi = "sys/class/cxi/cxi0/device/telemetry/"
	at := func(n int) files {
		value := func(each int) string { return fmt.Sprint(1e12 + n*each) }
		return files{
			ib + "counters/port_rcv_data": value(mib), ib + "counters/port_xmit_data": value(2 * mib),
			ib + "counters/symbol_error": value(1), ib + "counters/link_downed": value(1),
			ib + "hw_counters/rx_bytes": value(4 * mib), ib + "counters/port_rcv_errors": "N/A (no PMA)",
			efa + "rx_bytes": value(10 * mib), efa + "tx_bytes": value(20 * mib), efa + "rx_drops": value(10),
			cxi + "hni_sts_rx_ok_octets": value(100*mib) + "@1.5", cxi + "hni_sts_tx_ok_octets": value(0) + "@1.5",
			cxi + "hni_pcs_uncorrected_cw": value(100) + "@1675489372.701036980\n",
		}
	}
	m := newMachine(t, record.Standalone, envdetect.Resources{}, at(0))
	m.monitor.lookUp(m.now, 0)
	wantRow(t, m.tick(nil), "fabric_rx_mbps=NULL fabric_errors=NULL")
	wantRow(t, m.tick(at(1)), "fabric_rx_mbps=114 fabric_tx_mbps=28 fabric_errors=111 fabric_link_downs=1")
	wantRow(t, m.tick(joined(at(2), files{efa + "rx_drops": "0"})), "fabric_errors=101") // a reset is no error

	m.monitor.fabric.pace.due = m.now.Add(time.Hour)
	between, _ := m.monitor.Row(m.now.Add(time.Second), &record.Values{}, false)
	wantRow(t, between, "fabric_rx_mbps=114 fabric_errors=0 fabric_link_downs=0")
}

func TestAnAdapterThatHangsHoldsUpNoTick(t *testing.T) {
	const port = "sys/class/infiniband/mlx5_0/ports/1/counters/"
	root := harness.WriteFiles(t, t.TempDir(), files{port + "port_rcv_data": "1"})
	harness.Must(t, unix.Mkfifo(filepath.Join(root, port, "port_xmit_data"), 0o600)) // opening it blocks
	f, row := newFabric(root, newPace(time.Second)), record.HostStream.NewRow(0, 0)
	row.Set(record.HostFabricRx, 5)
	f.read(1e6, false, &row)
	f.read(2e6, true, &row)
	wantRow(t, row, "fabric_rx_mbps=NULL fabric_errors=NULL")
}
