package gpu

// Extra is a reading that the agent exports, and that rows have no column for.
type Extra string

// The counters among these run from the driver's start, or the card's.
const (
	EnergyTotalMJ         Extra = "energy_total_mj"
	PCIeReplaysTotal      Extra = "pcie_replays_total"
	MemFreeMiB            Extra = "mem_free_mib"
	MemReservedMiB        Extra = "mem_reserved_mib"
	RemappedCorrectable   Extra = "remapped_correctable"
	RemappedUncorrectable Extra = "remapped_uncorrectable"
	RemapFailed           Extra = "remap_failed"
	EngineActivePct       Extra = "engine_active_pct"
	Licensed              Extra = "licensed"
)

// Extras holds those that are known.
type Extras map[Extra]float64

// ExtraSource is a Driver that has extras.
type ExtraSource interface {
	// ExtraReader returns a call that reads a device's, at most once in DetailPeriod.
	ExtraReader(Device) func() Extras
}
