package record

// The columns of the kernels stream.
const (
	KernelUUID Field = iota
	KernelDevice
	KernelWorkerRank
	KernelName
	KernelClassName
	KernelCount
	KernelTime
	KernelLongest
	KernelClassTime
	KernelWallTime
	KernelGap
)

// KernelClass is what a kernel is for.
type KernelClass string

// The values of the column class.
const (
	ClassCompute       KernelClass = "compute"
	ClassCommunication KernelClass = "communication"
	ClassCopy          KernelClass = "copy"
)

// KernelsStream has a row for each GPU, window and kernel name.
var KernelsStream = &Stream{Name: "kernels", Columns: []StreamColumn{
	KernelUUID: {"uuid", Varchar, "", 0,
		"The GPU, where the trace names it."},
	KernelDevice: {"device", BigInt, "", 0,
		"The GPU, as the traced process numbers it."},
	KernelWorkerRank: {"worker_rank", BigInt, "", 0,
		"The rank of that process, where it has one of its own. Otherwise reports take `task_rank`."},
	KernelName: {"name", Varchar, "", 0,
		"The kernel, or the kind of copy. A window in which nothing ran has one row, with no name or class."},
	KernelClassName: {"class", Varchar, "", 0,
		"`compute`, `communication` or `copy`."},
	KernelCount: {"count", BigInt, "", 0,
		"How often it ran."},
	KernelTime: {"time_s", Double, "s", 9,
		"The sum of its durations. Kernels overlap, so a sum of these can exceed the window."},
	KernelLongest: {"longest_s", Double, "s", 9,
		"The longest of them."},
	KernelClassTime: {"class_s", Double, "s", 9,
		"`time_s`, less overlap with earlier kernels of its class. A class's sum is the time in which any of it ran."},
	KernelWallTime: {"wall_s", Double, "s", 9,
		"`class_s`, less what compute hid and, for a copy, what communication hid. Its sum is the time not idle."},
	KernelGap: {"gap_s", Double, "s", 9,
		"The idle time just before it, counting only gaps of under 1 ms."},
}}
