package gpu

// Inventory is what a node's GPUs are, as against what they are doing. A zero value is unknown.
type Inventory struct {
	DriverVersion string
	CUDAVersion   int // 1000 × major + 10 × minor
	Cards         []CardFacts
}

// CardFacts describes one card. One that could not be identified has only Index and Fault.
type CardFacts struct {
	Index                      int
	Fault                      string
	Name, PCIBusID             string
	MemoryBytes                uint64
	ComputeMajor, ComputeMinor int
	Clique                     string // CLUSTER-UUID.ID, on a multi-node NVLink fabric
	Virtual, MIGCapable        *bool
	MIGEnabled                 bool
	Slices                     []SliceFacts
	SlicesFault                string // why Slices is incomplete
}

// SliceFacts describes one MIG slice.
type SliceFacts struct {
	Name                                   string
	MemoryMiB                              uint64
	Multiprocessors                        uint32
	GPUInstanceSlices, ComputeSlices       uint32
	Copiers, Decoders, Encoders, JPEG, OFA uint32
}
