package series

// The least readings that show work. A GPU that spins, as it does while it waits in a collective, reads about 0 on
// each. Its kernel may poll the host's memory, so only heavy PCIe traffic counts.
const (
	MemoryWorkPct = 2.5
	TensorWorkPct = 1
	LinkWorkMiBps = 100
	PCIeWorkKiBps = 1 << 20
)
