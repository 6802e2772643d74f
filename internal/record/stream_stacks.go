package record

// The columns of the stacks stream.
const (
	StackReason Field = iota
	StackWaited
	StackGPUsWaiting
	StackPID
	StackParentPID
	StackProcess
	StackRole
	StackWorkerRank
	StackState
	StackWaitChannel
	StackPython
	StackFunction
	StackLocation
	StackFrames
	StackThreadStates
	StackThreadFrames
	StackProblem
	StackNCCLLagging
	StackNCCLDead
)

// CaptureReason is why a stack was taken.
type CaptureReason string

// The values of the column reason.
const (
	CaptureSample  CaptureReason = "sample"
	CaptureStall   CaptureReason = "stall"
	CaptureGuard   CaptureReason = "guard"
	CaptureRequest CaptureReason = "request"
)

// ProcessRole is what a process is to its job.
type ProcessRole string

// The values of the column role.
const (
	RoleWorker   ProcessRole = "worker"
	RoleLauncher ProcessRole = "launcher"
	RoleHelper   ProcessRole = "helper"
)

// StacksStream has a row for each process and capture.
var StacksStream = &Stream{Name: "stacks", Columns: []StreamColumn{
	StackReason: {"reason", Varchar, "", 0,
		"`sample` (one worker, now and then), or for every process `stall`, `guard` or `request`."},
	StackWaited: {"waited_s", Double, "s", 0,
		"In a `stall`, how long the job had been waiting."},
	StackGPUsWaiting: {"gpus_waiting_pct", Double, "%", 0,
		"In a `sample`, the share of the GPUs in use that were idle or spinning, at the ticks on both sides of it."},
	StackPID: {"pid", BigInt, "", 0,
		"The process, as the wrapper numbers it."},
	StackParentPID: {"parent_pid", BigInt, "", 0,
		"Its parent."},
	StackProcess: {"process", Varchar, "", 0,
		"Its name in the kernel, of at most 15 bytes."},
	StackRole: {"role", Varchar, "", 0,
		"`worker` (a rank's own process), `launcher` (above those) or `helper` (such as a data loader's)."},
	StackWorkerRank: {"worker_rank", BigInt, "", 0,
		"The rank that a launcher inside the job gave it or its ancestor."},
	StackState: {"state", Varchar, "", 0,
		"Of its main thread: `R` running, `S` sleeping, `D` in uninterruptible sleep, `T` stopped, `Z` ended."},
	StackWaitChannel: {"wait_channel", Varchar, "", 0,
		"The kernel function in which that thread sleeps."},
	StackPython: {"python", Varchar, "", 0,
		"The version of CPython, such as `3.12`."},
	StackFunction: {"function", Varchar, "", 0,
		"The function that reports name: the user's own, or the library's that was called."},
	StackLocation: {"location", Varchar, "", 0,
		"The innermost line of the user's own code, such as `train.py:41`."},
	StackFrames: {"frames", VarcharList, "", 0,
		"The main thread's frames, innermost first, each as `function (file:line)`."},
	StackThreadStates: {"thread_states", VarcharList, "", 0,
		"All threads, counted by name, state and wait channel. Not in a `sample`."},
	StackThreadFrames: {"thread_frames", VarcharList, "", 0,
		"Each distinct stack of the other Python threads, with a frame on each line. Not in a `sample`."},
	StackProblem: {"problem", Varchar, "", 0,
		"Why the frames of what may be Python could not be read."},
	StackNCCLLagging: {"nccl_lagging", VarcharList, "", 0,
		"The ranks that NCCL found to be behind, on the process that was asked."},
	StackNCCLDead: {"nccl_dead", VarcharList, "", 0,
		"The ranks that NCCL found dead or silent, likewise."},
}}
