package record

import "time"

// Time is microseconds since the Unix epoch. In JSON it is an RFC 3339 string in UTC.
type Time int64

// TimeOf converts a wall-clock time.
func TimeOf(t time.Time) Time { return Time(t.UnixMicro()) }

// UTC converts back.
func (t Time) UTC() time.Time { return time.UnixMicro(int64(t)).UTC() }

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t-u) * time.Microsecond }

func (t Time) String() string { return t.UTC().Format("2006-01-02T15:04:05.000000Z") }

// MarshalText implements encoding.TextMarshaler.
func (t Time) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Time) UnmarshalText(text []byte) error {
	parsed, err := time.Parse(time.RFC3339Nano, string(text))
	*t = TimeOf(parsed)
	return err
}

// EnergyMethod says where a row's energy came from.
type EnergyMethod uint8

// The values are stored in journals.
const (
	NoEnergy EnergyMethod = iota
	EnergyFromCounter
	EnergyIntegrated
)

func (m EnergyMethod) String() string {
	switch m {
	case EnergyFromCounter:
		return "counter"
	case EnergyIntegrated:
		return "integrated"
	default:
		return ""
	}
}

// Row is one GPU's readings in one tick.
type Row struct {
	GPU          int // position in Facts.GPUs
	Duration     time.Duration
	EnergyMethod EnergyMethod
	Values       Values
}

// Tick is one turn of the sampler. With no GPU rows, it shows that the recorder was alive.
type Tick struct {
	Seq   int64
	At    Time
	Rows  []Row
	Marks []Phase // what the job marked since the last tick
	// Streams are the rows of other streams since the last tick.
	Streams []StreamRow
}

// Phase is a stretch of the job that begins at a mark. One with no name carries on the phase before it.
type Phase struct {
	Name      string   `json:"name"`
	StartedAt Time     `json:"started_at"`
	Work      *float64 `json:"work,omitempty"`
}
