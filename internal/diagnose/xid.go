package diagnose

import "slices"

// These follow the immediate actions in NVIDIA's Xid catalogue. A code in neither list needs a reset, a reboot or
// NVIDIA's support, or is one that the catalogue does not know.
var (
	// informationalXids need no action, or only accompany another Xid.
	informationalXids = []int{14, 37, 38, 43, 44, 45, 63, 66, 67, 92, 93, 106, 107, 108, 121, 137, 141, 147, 148,
		152, 153, 154, 157, 160, 161, 162, 163, 164, 165}
	// programXids need only a restart of the program. So does 94, but that is an uncorrected error in memory.
	programXids = []int{8, 11, 13, 25, 31, 32, 39, 40, 41, 60, 68, 69, 70, 71, 72, 75, 76, 77, 80, 82, 83, 84, 85, 86,
		88, 89, 96, 97, 98, 99, 100, 101, 102, 103, 104, 105, 126, 127, 128, 129, 130, 131, 132, 133, 134, 135, 139}
)

// remappedXid says that a memory row was taken out of use, which is the card's own repair.
const remappedXid = 63

var xidMeanings = map[int]string{
	46:  "the GPU stopped processing",
	48:  "a double-bit ECC error",
	54:  "auxiliary power is not connected",
	62:  "the power management unit halted",
	64:  "a row remapping failed",
	74:  "an NVLink error",
	79:  "fell off the bus",
	94:  "a contained ECC error",
	95:  "an uncontained ECC error",
	109: "a context switch timed out",
	110: "a security fault",
	119: "the GSP timed out",
	120: "a GSP error",
	136: "NVLink training failed",
	140: "an unrecovered ECC error",
	143: "the GPU failed to initialize",
	144: "an NVLink error",
	145: "an NVLink error",
	146: "an NVLink error",
	149: "an NVLink error",
	150: "an NVLink error",
	155: "an NVLink error",
	156: "a part of the GPU was retired",
	158: "a fatal timeout",
}

func xidBlamesCard(code int) bool {
	return !slices.Contains(informationalXids, code) && !slices.Contains(programXids, code)
}
