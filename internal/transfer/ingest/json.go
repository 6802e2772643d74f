package ingest

import (
	"bytes"
	"errors"
	"iter"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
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
	// Flat objects are rows of a table, with their keys for a header.
	rows        table
	header      []byte
	headerBytes int
}

// field is what a key means.
type field struct {
	column
	measure measure
}

func newField(meaning column) *field {
	return &field{meaning, newMeasure(meaning.slot, meaning.scale)}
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
	r.log, r.takeElement, r.rows = l, r.takeListed, table{log: l, headers: map[string]*layout{}}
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

// takeListed takes each series of Prometheus' result, and each point of MLflow's metrics.
func (r *jsonReader) takeListed(list []byte, element node) bool {
	if bytes.EqualFold(list, []byte("metrics")) && r.child(element, "key") != none {
		r.takeRow(element)
		return true
	}
	return bytes.EqualFold(list, []byte("result")) && r.takeSeries(element)
}

func (r *jsonReader) take(object node) {
	switch {
	case r.takeGPUFlight(object), r.takeSnapshot(object), r.takeSeries(object), r.takeGPUStat(object),
		r.takeROCmSMI(object), r.takeAMDSMI(object), r.takeColumns(object):
	case r.child(object, "data") != none || r.child(object, "result") != none: // round what was listed
	case r.child(object, "metrics") != none && r.child(object, "timestamp") == none:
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
		f = newField(r.Columns.meaningOf(string(tidy(key)), -1, *names))
		known[string(key)] = f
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

// takeDevices reads a poll that has an object for each GPU. Those around them have the time and the node.
// A GPU with no index of its own is known by its key, or else by its place.
func (r *jsonReader) takeDevices(
	devices iter.Seq[node], names *vocabulary, amend func(*stream, *values), around ...node,
) {
	var shared reading
	r.labels = r.labels[:0]
	for _, object := range around {
		r.gather(object, &noNames, &shared)
	}
	if shared.badTime {
		r.skip("no readable time")
		return
	}
	environment, place := len(r.labels), -1
	for device := range devices {
		place++
		found := reading{when: shared.when, timeRank: shared.timeRank}
		r.labels, r.values.known = r.labels[:environment], slotSet{}
		r.gather(device, names, &found)
		if found.present.empty() {
			continue
		}
		r.labels = r.labels.with(indexLabel, r.key(device)).withIndex(place)
		s := r.stream(r.labels)
		if s != nil && amend != nil {
			amend(s, &r.values)
		}
		r.add(s, found.when, found.present, &r.values)
	}
}

// takeRow reads a flat object as it would a row of CSV.
func (r *jsonReader) takeRow(object node) {
	t := &r.rows
	t.cells = t.cells[:0]
	for member := range r.children(object) {
		t.cells = append(t.cells, r.text(member))
	}
	if len(t.cells) > maxColumns {
		r.refuse("line %d: an object has more than the limit of %s", r.line, text.Plural(maxColumns, "key"))
		return
	}
	t.layout = r.layoutOfKeys(object)
	problem := notReading
	if y := t.layout; y != nil && y.processes {
		problem = processRow
	} else if y != nil {
		problem = t.take(t.cells)
	}
	if problem != "" {
		r.skip(problem)
	}
}

func (r *jsonReader) layoutOfKeys(object node) *layout {
	r.header = r.header[:0]
	for member := range r.children(object) {
		r.header = append(append(r.header, r.key(member)...), 0)
	}
	y, known := r.rows.headers[string(r.header)]
	if known {
		return y
	}
	var names []string
	for member := range r.children(object) {
		names = append(names, string(tidy(r.key(member))))
	}
	y = r.layoutOf(names, ',')
	if y != nil {
		y.mark = pointMark
		if !y.handMade && !strings.HasSuffix(y.format, "CSV") {
			r.format, r.vendor = y.format, y.vendor
		}
	}
	r.headerBytes += len(r.header) + 1
	if r.headerBytes > longestLine {
		clear(r.rows.headers)
		r.headerBytes = 0
	}
	r.rows.headers[string(r.header)] = y
	return y
}

var noNames vocabulary
