package parquetscan

// Parquet's physical types.
const (
	typeInt32     = 1
	typeInt64     = 2
	typeFloat     = 4
	typeDouble    = 5
	typeByteArray = 6
)

// Kind is what a column holds.
type Kind int

// A Time is read as microseconds since the Unix epoch.
const (
	Number Kind = iota
	Time
	Text
	otherKind // such as a decimal or a list, whose bytes would read as wrong numbers
)

func (k Kind) String() string { return [...]string{"plain numbers", "64-bit timestamps", "text"}[k] }

// Column is one that a reader wants.
type Column struct {
	Name string
	Kind Kind
	// A Required column may be neither missing nor NULL.
	Required bool
}

// leaf is a column of a file. A nested one has the name of the outermost.
type leaf struct {
	name     []byte
	physical int
	optional bool
	kind     Kind
	micros   float64 // in a unit of a Time
}

func (f *File) readSchema(c *cursor) {
	const optional, repeated = 1, 2
	elements, nested := c.length(), 0
	var outermost []byte
	f.leaves = make([]leaf, 0, min(elements, len(c.data)))
	for element := range elements {
		var l leaf
		var repetition, children int
		for id, kind := range c.fields() {
			switch id {
			case 1:
				if l.physical = c.signed(); l.physical == typeByteArray {
					l.kind = Text
				} else if sizeOf(l.physical) == 0 {
					l.kind = otherKind
				}
			case 3:
				repetition = c.signed()
			case 4:
				l.name = c.binary()
			case 5:
				children = c.signed()
			case 6:
				l.takeConvertedType(c.signed())
			case 10:
				l.readLogicalType(c)
			default:
				c.skip(kind)
			}
		}
		if element == 0 {
			continue // the root
		}
		if nested == 0 {
			outermost = l.name
		}
		if l.optional = repetition == optional; nested > 0 || repetition == repeated {
			l.name, l.kind = outermost, otherKind
		}
		if nested = max(0, nested-1) + children; children == 0 {
			f.leaves = append(f.leaves, l)
		}
	}
}

// takeConvertedType reads the older of Parquet's two ways to say what a physical type means.
func (l *leaf) takeConvertedType(converted int) {
	const utf8, enum, timestampMillis, timestampMicros, uint8, uint16, int8, int64 = 0, 4, 9, 10, 11, 12, 15, 18
	switch {
	case converted == timestampMillis:
		l.setTime(1e3)
	case converted == timestampMicros:
		l.setTime(1)
	case converted != utf8 && converted != enum && converted != uint8 && converted != uint16 && (converted < int8 || converted > int64):
		l.kind = otherKind
	}
}

func (l *leaf) readLogicalType(c *cursor) {
	const text, enum, timestamp, integer, alwaysNull = 1, 4, 8, 10, 11
	for id, kind := range c.fields() {
		switch id {
		case timestamp:
			l.readTimeUnit(c)
		case text, enum, integer, alwaysNull: // an integer has a converted type too
			c.skip(kind)
		default:
			l.kind = otherKind
			c.skip(kind)
		}
	}
}

func (l *leaf) readTimeUnit(c *cursor) {
	for id, kind := range c.fields() {
		if id != 2 {
			c.skip(kind)
			continue
		}
		for unit, kind := range c.fields() {
			c.skip(kind)
			l.setTime([...]float64{1: 1e3, 2: 1, 3: 1e-3}[unit])
		}
	}
}

func (l *leaf) setTime(micros float64) {
	if l.kind, l.micros = Time, micros; l.physical != typeInt64 {
		l.kind = otherKind
	}
}
