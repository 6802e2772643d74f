package diagnose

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
