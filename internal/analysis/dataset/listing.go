package dataset

// SummaryRevision must go up when the columns of the summaries or of store.Outline, or their meanings, change.
// Compacted runs are then read from their packs until the next compact.
const SummaryRevision = 4

// Listing is any number of runs, of which the compacted ones need only the summaries that compact wrote.
type Listing struct {
	Runs []Listed
	// RunFiles and UsageFiles have the rows of the Stored runs, and may have others.
	RunFiles, UsageFiles []string
}

// Listed is a run in a listing.
type Listed struct {
	Number int    `json:"run"`
	User   string `json:"user"`
	RunID  string `json:"run_id"`
	State  string `json:"state"`
	Stored bool   `json:"stored"`
	// Picked is false for a run that matters only because it may share GPUs with one that is.
	Picked bool `json:"picked"`
}
