package heldout

// card is a model of GPU. The figures are typical ones, not measurements.
type card struct {
	name                 string
	memMiB, reservedMiB  float64
	idleW, awakeW        float64 // with no process, and with one that launches nothing
	limitW               float64
	idleMHz, boostMHz    float64
	memMHz               float64
	nvlinkMiBps          float64 // in busy training; 0 without NVLink
	perNode              []int
	amd, gpm, mig        bool
	hbm, ecc, remapsRows bool
	twoDies              bool // each die is a GPU, and only the first reports power, for both
}

var cards = []card{
	{
		name: "NVIDIA H100 80GB HBM3", memMiB: 81559, reservedMiB: 479, idleW: 70, awakeW: 116, limitW: 700,
		idleMHz: 345, boostMHz: 1980, memMHz: 2619,
		nvlinkMiBps: 30000, perNode: []int{4, 8}, gpm: true, mig: true, hbm: true, ecc: true, remapsRows: true,
	},
	{
		name: "NVIDIA H200", memMiB: 143771, reservedMiB: 615, idleW: 76, awakeW: 120, limitW: 700, idleMHz: 345,
		boostMHz: 1980, memMHz: 3201,
		nvlinkMiBps: 30000, perNode: []int{4, 8}, gpm: true, mig: true, hbm: true, ecc: true, remapsRows: true,
	},
	{
		name: "NVIDIA A100-SXM4-80GB", memMiB: 81920, reservedMiB: 870, idleW: 60, awakeW: 78, limitW: 400,
		idleMHz: 210, boostMHz: 1410, memMHz: 1593,
		nvlinkMiBps: 15000, perNode: []int{4, 8}, mig: true, hbm: true, ecc: true, remapsRows: true,
	},
	{
		name: "NVIDIA A100-PCIE-40GB", memMiB: 40960, reservedMiB: 620, idleW: 34, awakeW: 56, limitW: 250,
		idleMHz: 210, boostMHz: 1410, memMHz: 1215,
		perNode: []int{2, 4}, mig: true, hbm: true, ecc: true, remapsRows: true,
	},
	{
		name: "Tesla V100-SXM2-32GB", memMiB: 32768, reservedMiB: 268, idleW: 41, awakeW: 57, limitW: 300, idleMHz: 135,
		boostMHz: 1530, memMHz: 877,
		nvlinkMiBps: 6000, perNode: []int{4, 8}, hbm: true, ecc: true,
	},
	{
		name: "Tesla T4", memMiB: 15360, reservedMiB: 430, idleW: 10, awakeW: 27, limitW: 70, idleMHz: 300,
		boostMHz: 1590, memMHz: 5000,
		perNode: []int{2, 4}, ecc: true,
	},
	{
		name: "NVIDIA L40S", memMiB: 46068, reservedMiB: 600, idleW: 33, awakeW: 80, limitW: 350, idleMHz: 210,
		boostMHz: 2520, memMHz: 9000,
		perNode: []int{4, 8}, ecc: true, remapsRows: true,
	},
	{
		name: "NVIDIA GeForce RTX 4090", memMiB: 24564, reservedMiB: 350, idleW: 19, awakeW: 58, limitW: 450,
		idleMHz: 210, boostMHz: 2730, memMHz: 10251,
		perNode: []int{2, 4},
	},
	{
		name: "AMD Instinct MI250X", memMiB: 65520, idleW: 89, awakeW: 96, limitW: 560, idleMHz: 800,
		boostMHz: 1700, memMHz: 1600,
		perNode: []int{8}, amd: true, hbm: true, ecc: true, twoDies: true,
	},
	{
		name: "AMD Instinct MI300X", memMiB: 196592, idleW: 135, awakeW: 165, limitW: 750, idleMHz: 132,
		boostMHz: 2100, memMHz: 1300,
		perNode: []int{4, 8}, amd: true, hbm: true, ecc: true,
	},
}

func nvidia(c card) bool     { return !c.amd }
func ownPower(c card) bool   { return !c.twoDies }
func hasMIG(c card) bool     { return c.mig }
func hasGPM(c card) bool     { return c.gpm }
func hasECC(c card) bool     { return c.ecc }
func hasNVLink(c card) bool  { return c.nvlinkMiBps > 0 }
func remapsRows(c card) bool { return c.remapsRows }
