package ingest

import (
	"bytes"
)

// jsonReader reads every format that is JSON. Each object says by its keys which it is.
type jsonReader struct {
	jsonScanner
	fields   map[*vocabulary]map[string]*field
	labels   labels
	values   values
	sessions map[string]*session
}

// field is what a key means.
type field struct {
	column
	measure measure
}

func isJSON(_ *log, line []byte) bool {
	rest := bytes.TrimLeft(line, " \t[")
	if len(rest) == 0 || rest[0] != '{' {
		return false
	}
	rest = trim(rest[1:])
	return len(rest) == 0 || rest[0] == '"'
}

func readJSON(l *log) {
	r := &jsonReader{
		jsonScanner: jsonScanner{log: l}, fields: map[*vocabulary]map[string]*field{}, sessions: map[string]*session{},
	}
	r.emit, r.line = r.take, 1
	for broken := false; r.err == nil; {
		r.nodes, r.bytes = r.nodes[:0], r.bytes[:0]
		c, line := r.next(), r.line
		switch {
		case c == 0:
			return
		case c == '{' || c == '[' && !broken:
			broken = !r.scan(0, 0)
			if broken {
				r.skipLine(line, "JSON that is broken or cut short")
				r.resume(r.line > line)
			} else if c == '{' {
				r.take(0)
			}
		case c == ',':
			r.window = r.window[1:]
		default:
			r.copyUntil(endsLine)
			if text := tidy(r.bytes); !broken && !isRule(text) {
				r.skip(notReading)
			}
		}
	}
}

// resume passes over the rest of a broken line, unless the next object has begun.
func (r *jsonReader) resume(onNewLine bool) {
	r.bytes = r.bytes[:0]
	if r.peek() != '{' && !onNewLine {
		r.copyUntil(endsLine)
	}
}

func (r *jsonReader) take(object node) {
	switch {
	case r.nodes[object].kind != '{':
		r.skip(notReading)
	case r.takeGPUFlight(object), r.takeSnapshot(object), r.takeSeries(object):
	case r.child(object, "data") != none || r.child(object, "result") != none: // around series that were emitted
	case r.child(object, "errorType") != none:
		r.refuse("it is an error from Prometheus: %s", excerpt(r.text(r.child(object, "error"))))
	default:
		r.takeRow(object)
	}
}

func (r *jsonReader) field(key []byte, names *vocabulary) *field {
	known := r.fields[names]
	f := known[string(key)]
	if f == nil {
		if known == nil || len(known) > maxColumns {
			known = map[string]*field{}
			r.fields[names] = known
		}
		f = &field{column: r.Columns.meaningOf(string(tidy(key)), -1, *names)}
		f.measure, known[string(key)] = newMeasure(f.slot, f.scale), f
	}
	return f
}

// reading is what gather has found, besides labels and values.
type reading struct {
	when     moment
	timeRank int
	badTime  bool
	present  slotSet
}

// gather takes in an object's plain members.
func (r *jsonReader) gather(object node, names *vocabulary, into *reading) {
	for member := range r.children(object) {
		if r.nodes[member].kind == '"' {
			r.gatherValue(r.field(r.key(member), names), r.text(member), into)
		}
	}
}

func (r *jsonReader) gatherValue(f *field, text []byte, into *reading) {
	switch f.role {
	case measureRole:
		into.present.add(f.slot)
		if len(text) > 0 {
			r.measure(&f.measure, text, &r.values)
		}
	case labelRole:
		r.labels = r.labels.with(f.label, text)
	case timeRole:
		if into.when.kind == untimed || f.rank < into.timeRank {
			when, ok := r.timeOf(text, f.scale)
			into.badTime = !ok
			if ok {
				into.when, into.timeRank = when, f.rank
			}
		}
	default:
	}
}

// takeRow reads a flat object: a row of our own export, or one with names that are known.
func (r *jsonReader) takeRow(object node) {
	var found reading
	names := &noNames
	exported := r.child(object, "recording_id") != none
	if exported {
		names = &ownDialect.names
	}
	r.labels, r.values.known = r.labels[:0], slotSet{}
	r.gather(object, names, &found)
	if exported {
		r.format = ownFormat
		noteEnergyMethod(r.text(r.child(object, "energy_method")), &r.values)
	}
	switch {
	case found.present.empty():
		r.skip(notReading)
	case found.badTime || found.when.kind == untimed && r.kind != untimed:
		r.skip("no readable time")
	default:
		r.add(r.stream(r.labels), found.when, found.present, &r.values)
	}
}

var noNames vocabulary
