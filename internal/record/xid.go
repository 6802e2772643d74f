package record

import (
	"fmt"
	"slices"
)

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

// XidBlamesCard reports whether an Xid points to the card, and not to the program or to nothing.
func XidBlamesCard(code int) bool {
	return !slices.Contains(informationalXids, code) && !slices.Contains(programXids, code)
}

// XidMessage names an Xid, and says where to look for its cause.
func XidMessage(code int) string {
	const stoppedByProgram = 43 // the card needs no action, but the program has faulted
	class := "usually a fault in the GPU or its driver"
	switch {
	case code == stoppedByProgram, slices.Contains(programXids, code):
		class = "usually a fault in the application"
	case slices.Contains(informationalXids, code):
		class = "informational"
	}
	return fmt.Sprintf("Xid %d (%s)", code, class)
}
