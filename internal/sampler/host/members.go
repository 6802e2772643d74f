package host

// EachProcess visits the job's processes as of the last reading. started is in clock ticks since boot.
func (t *Tree) EachProcess(visit func(pid, parent int, started int64)) {
	for pid, member := range t.members {
		visit(pid, member.parent, member.started)
	}
}

// Includes reports whether a process is of this task, or of another task of the same job.
func (j Job) Includes(pid int) bool {
	relation := classifier{job: j}.identify(pid).relation
	return relation == own || relation == sibling
}
