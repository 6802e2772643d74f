package record

// ColumnType is a column's type, spelled as in DuckDB.
type ColumnType string

// The types that the schema uses.
const (
	Timestamp ColumnType = "TIMESTAMPTZ"
	Double    ColumnType = "DOUBLE"
	BigInt    ColumnType = "BIGINT"
	Integer   ColumnType = "INTEGER"
	Varchar   ColumnType = "VARCHAR"
	Boolean   ColumnType = "BOOLEAN"
)

// Sample is a row with all that its columns draw on.
type Sample struct {
	Facts *Facts
	GPU   *GPU
	Seq   int64
	At    Time
	Row   Row
}

// Column is one column of the unified schema. Text serves Varchar, where "" is NULL;
// Number serves the other types, and is exact for them.
type Column struct {
	Name    string
	Type    ColumnType
	Unit    string
	Meaning string
	Text    func(*Sample) string
	Number  func(*Sample) (value float64, known bool)
}

// Columns returns the unified schema, in order.
func Columns() []Column {
	columns := identityColumns()
	for m := range MetricCount {
		info := Metrics[m]
		column := Column{Name: info.Name, Type: Double, Unit: info.Unit, Meaning: info.Meaning,
			Number: func(s *Sample) (float64, bool) { return s.Row.Values.Get(m) }}
		if info.Integer() {
			column.Type = BigInt
		}
		columns = append(columns, column)
		if m == Energy {
			columns = append(columns,
				varchar("energy_method", "`counter` (the card's energy counter) or `integrated` (power × time).",
					func(s *Sample) string { return s.Row.EnergyMethod.String() }))
		}
	}
	return append(columns,
		boolean("allocated", "True if the GPU was given to the task, false if it was merely visible.",
			func(s *Sample) bool { return s.GPU.Allocated }),
		varchar("sharing",
			"`mig`, `partition` (AMD), `shard`, `mps` or `time-slice`, where the card is known to be shared.",
			func(s *Sample) string {
				return s.GPU.Sharing
			}),
		boolean("power_shared", "True if power and energy include other tenants of the card, or its other die.",
			func(s *Sample) bool { return s.GPU.PowerShared() }),
	)
}

func identityColumns() []Column {
	return []Column{
		number("collected_at", Timestamp,
			"End of the time that the row stands for, in UTC microseconds: the recording's start plus monotonic time.",
			func(s *Sample) float64 { return float64(s.At) }),
		number("duration_s", Double,
			"The time that the row stands for. 0 in a first row, and in the first after a gap.",
			func(s *Sample) float64 { return s.Row.Duration.Seconds() }),
		varchar("recording_id", "What one wrapper wrote. (`recording_id`, `seq`, `uuid`) is unique.",
			func(s *Sample) string { return s.Facts.RecordingID }),
		number("seq", BigInt, "The tick's number in the recording, from 0.", func(s *Sample) float64 {
			return float64(s.Seq)
		}),
		varchar("source", "`wrap`, `hook`, `agent` or `import`.", func(s *Sample) string { return s.Facts.Source }),
		varchar("run_id", "One scheduler job or one launch. Opaque.", func(s *Sample) string { return s.Facts.RunID }),
		varchar("run_name", "From `--run`.", func(s *Sample) string { return s.Facts.RunName }),
		varchar("orchestrator", "`slurm`, `flux`, `k8s` or `standalone`.", func(s *Sample) string {
			return string(s.Facts.Orchestrator)
		}),
		varchar("cluster", "Slurm's cluster name.", func(s *Sample) string { return s.Facts.Cluster }),
		varchar("user", "The job's owner.", func(s *Sample) string { return s.Facts.User }),
		varchar("node", "The scheduler's name for the node, or else the host name.", func(s *Sample) string {
			return s.Facts.Node
		}),
		varchar("job_id", "Slurm's job id, the outermost Flux job, or the Kubernetes controller's name.",
			func(s *Sample) string { return s.Facts.JobID }),
		varchar("step_id", "Slurm's step, or the job inside a Flux batch job. `batch` in a batch script.",
			func(s *Sample) string { return s.Facts.StepID }),
		number("attempt", Integer, "0, then one more for each requeue or restart.", func(s *Sample) float64 {
			return float64(s.Facts.Attempt)
		}),
		number("task_rank", Integer, "The task's rank. 0 for a lone task.", func(s *Sample) float64 {
			return float64(s.Facts.TaskRank)
		}),
		varchar("partition", "Slurm's partition.", func(s *Sample) string { return s.Facts.Partition }),
		varchar("flux_uri", "The Flux broker's address.", func(s *Sample) string { return s.Facts.FluxURI }),
		varchar("pod_name", "The Kubernetes pod.", func(s *Sample) string { return s.Facts.PodName }),
		varchar("namespace", "The Kubernetes namespace.", func(s *Sample) string { return s.Facts.Namespace }),
		number("index", Integer, "The card's number as the recorder's driver listed it. Never a key.",
			func(s *Sample) float64 { return float64(s.GPU.Index) }),
		varchar("uuid", "The GPU's identity.", func(s *Sample) string { return s.GPU.UUID }),
		varchar("parent_uuid", "The card of a MIG slice or an AMD partition.", func(s *Sample) string {
			return s.GPU.ParentUUID
		}),
		varchar("name", "The model.", func(s *Sample) string { return s.GPU.Name }),
	}
}

func varchar(name, meaning string, get func(*Sample) string) Column {
	return Column{Name: name, Type: Varchar, Meaning: meaning, Text: get}
}

func number(name string, columnType ColumnType, meaning string, get func(*Sample) float64) Column {
	return Column{Name: name, Type: columnType, Meaning: meaning, Number: func(s *Sample) (float64, bool) {
		return get(s), true
	}}
}

func boolean(name, meaning string, get func(*Sample) bool) Column {
	return number(name, Boolean, meaning, func(s *Sample) float64 {
		if get(s) {
			return 1
		}
		return 0
	})
}
