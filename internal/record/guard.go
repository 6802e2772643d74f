package record

// EventGuard is a step that the guard took or, in a dry run, would have taken.
const EventGuard = "guard"

// The reasons of a job that the guard stopped.
const (
	EndGuardIdle = "guard_idle"
	EndGuardHang = "guard_hang"
)
