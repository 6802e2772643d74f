package record

// The reasons of a job that the guard stopped.
const (
	EndGuardIdle = "guard_idle"
	EndGuardHang = "guard_hang"
)
