package ingest

import (
	"bytes"
	"errors"

	"github.com/go-json-experiment/json/jsontext"
)

// jsonReader reads every format that is JSON. Each object says by its keys which it is.
type jsonReader struct {
	jsonTree
	fields   map[*vocabulary]map[string]*field
	labels   labels
	values   values
	sessions map[string]*session
	// brokenIndent is the column of a broken object that has many lines. The objects within it are no rows.
	brokenIndent int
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

// readJSON takes objects one by one. The brackets and commas of a list round them are passed over.
func readJSON(l *log) {
	r := &jsonReader{fields: map[*vocabulary]map[string]*field{}, sessions: map[string]*session{}}
	r.log, r.takeElement = l, r.takeListed
	for depth := 0; r.more(); {
		line := r.part[r.at:]
		rest := bytes.TrimLeft(line, " \t\n,[]\uFEFF")
		lead := line[:len(line)-len(rest)]
		r.at += len(lead)
		depth = max(0, depth+bytes.Count(lead, []byte("["))-bytes.Count(lead, []byte("]")))
		switch {
		case depth > deepestNesting:
			r.refuseNesting()
		case len(rest) == 0:
		case rest[0] == '{' && (r.brokenIndent == 0 || r.column+r.at < r.brokenIndent):
			if !r.readObject() {
				depth = 0
			}
		default:
			depth = 0
			if r.brokenIndent == 0 {
				r.other(tidy(trim(line)))
			} else {
				r.takeDate(tidy(trim(line)))
			}
			r.skipRestOfLine()
		}
	}
}

func (r *jsonReader) readObject() (whole bool) {
	line, indent := r.line, r.column+r.at+1
	isIndented := string(trim(r.part[r.at:])) == "{"
	r.opening, r.brokenIndent = r.opening[:0], 0
	if r.column == 0 {
		r.opening = append(r.opening, r.part[:bytes.IndexByte(r.part, ':')+1]...)
	}
	err := r.decodeObject()
	if err == nil {
		r.take(0)
		return true
	}
	r.skipLine(line, "JSON that is broken or cut short")
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		r.at = max(0, r.at-int(r.given-max(1, syntax.ByteOffset)))
	}
	beginsObject := bytes.HasPrefix(r.part[r.at:], []byte("{"))
	if isIndented && !beginsObject {
		r.brokenIndent = indent
	}
	if r.column+r.at > 0 && !beginsObject {
		r.skipRestOfLine()
	}
	return false
}

// takeListed takes each series of Prometheus' result.
func (r *jsonReader) takeListed(list []byte, element node) bool {
	return bytes.EqualFold(list, []byte("result")) && r.takeSeries(element)
}

func (r *jsonReader) take(object node) {
	switch {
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
		if r.isPlain(member) {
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
