package host

import (
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// Reading a counter may be a command to the adapter's firmware.
	fabricFilesPerTick = 12
	// lastFabricPatience is how long a job's end waits for the errors that may have caused it.
	lastFabricPatience = 100 * time.Millisecond
)

// fabricFields are the columns that a port's counters add to.
var fabricFields = [...]record.Field{
	record.HostFabricRx, record.HostFabricTx, record.HostFabricErrors, record.HostLinkDowns,
}

// fabricKind is a kind of port, with its counters for each of fabricFields.
// procfs would read every counter of a port, some sixty, and knows neither EFA's nor Slingshot's.
type fabricKind struct {
	ports        string
	bytesPerUnit float64
	counters     [len(fabricFields)][]string
}

// fabricKinds are tried in order, and a port is of the first kind whose traffic it counts.
var fabricKinds = []fabricKind{
	{"sys/class/infiniband/*/ports/*", 4, [...][]string{ // InfiniBand and RoCE
		{"counters/port_rcv_data"}, {"counters/port_xmit_data"},
		{"counters/symbol_error", "counters/port_rcv_errors", "counters/link_error_recovery"},
		{"counters/link_downed"},
	}},
	{"sys/class/infiniband/*/ports/*", 1, [...][]string{ // EFA
		{"hw_counters/rx_bytes"}, {"hw_counters/tx_bytes"},
		{"hw_counters/rx_drops", "hw_counters/retrans_timeout_events", "hw_counters/unresponsive_remote_events"}, nil,
	}},
	{"sys/class/cxi/*/device/telemetry", 1, [...][]string{ // Slingshot, whose files read VALUE@TIME
		{"hni_sts_rx_ok_octets"}, {"hni_sts_tx_ok_octets"}, {"hni_pcs_uncorrected_cw"}, nil,
	}},
}

type fabricCounter struct {
	path   string
	column int // in fabricFields
	isRate bool
	scale  float64
	counter
}

type fabricReading [len(fabricFields)]float64

// fabric reads the node's ports beside the tick, which an adapter that does not answer must not hold up.
type fabric struct {
	counters []fabricCounter
	pace     pace
	pending  chan fabricReading // nil between readings
}

func newFabric(root string, tick pace) *fabric {
	f, taken := &fabric{pace: tick}, map[string]bool{}
	for _, kind := range fabricKinds {
		ports, _ := filepath.Glob(filepath.Join(root, kind.ports))
		for _, port := range ports {
			if !taken[port] && exists(filepath.Join(port, kind.counters[0][0])) {
				taken[port] = true
				f.addPort(port, kind)
			}
		}
	}
	return f
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (f *fabric) addPort(port string, kind fabricKind) {
	for column, names := range kind.counters {
		for _, name := range names {
			c := fabricCounter{path: filepath.Join(port, name), column: column, scale: 1}
			if field := fabricFields[column]; field == record.HostFabricRx || field == record.HostFabricTx {
				c.isRate, c.scale = true, kind.bytesPerUnit/mib
			}
			if exists(c.path) {
				f.counters = append(f.counters, c)
			}
		}
	}
}

// read keeps the row's rates until it has new ones. Its counts are 0 between readings.
func (f *fabric) read(now record.Time, last bool, row *record.StreamRow) {
	if len(f.counters) == 0 {
		return
	}
	for _, field := range []record.Field{record.HostFabricErrors, record.HostLinkDowns} {
		_, known := row.Get(field)
		row.Set(field, orUnknown(0, known))
	}
	if f.pending == nil && !last && !f.pace.isDue(now) {
		return
	}
	if f.pending == nil {
		f.pace.rest(now, float64(len(f.counters))/fabricFilesPerTick)
		f.pending = make(chan fabricReading, 1)
		go func(done chan<- fabricReading) { done <- f.readCounters(now) }(f.pending)
	} else if len(f.pending) == 0 { // it has taken a whole tick
		setFabric(row, noFabricReading())
		return
	}
	patience := f.pace.tick / 20
	if last {
		patience = lastFabricPatience
	}
	select {
	case reading := <-f.pending:
		f.pending = nil
		setFabric(row, reading)
	case <-time.After(patience):
	}
}

func noFabricReading() fabricReading { return fabricReading{unknown, unknown, unknown, unknown} }

func setFabric(row *record.StreamRow, reading fabricReading) {
	for column, field := range fabricFields {
		row.Set(field, reading[column])
	}
}

func (f *fabric) readCounters(now record.Time) fabricReading {
	sums := noFabricReading()
	var buffer [64]byte
	for i := range f.counters {
		c := &f.counters[i]
		file := procFile{path: c.path}
		text := file.read(buffer[:])
		file.close()
		if len(text) == 0 || text[0] < '0' || text[0] > '9' { // a virtual function's is "N/A (no PMA)"
			continue
		}
		var value float64
		if c.isRate {
			value = c.rate(float64(leadingNumber(text)), now) * c.scale
		} else {
			value = c.gain(float64(leadingNumber(text)), now)
		}
		if math.IsNaN(sums[c.column]) {
			sums[c.column] = value
		} else if !math.IsNaN(value) {
			sums[c.column] += value
		}
	}
	return sums
}
