package ingest

import (
	"bytes"
	"strings"
)

var prometheusLabels = vocabulary{}.label(indexLabel, "gpu").label(uuidLabel, "uuid").label(busLabel,
	"pci_bus_id").label(nameLabel, "modelName").
	label(driverLabel, "DCGM_FI_DRIVER_VERSION").label(sliceIDLabel, "GPU_I_ID").label(profileLabel,
	"GPU_I_PROFILE").label(nodeLabel, "hostname").
	label(jobLabel, "hpc_job").label(podLabel, "exported_pod pod pod_name").label(namespaceLabel,
	"exported_namespace namespace pod_namespace")

// seriesLabels gathers the labels of one series.
type seriesLabels struct {
	key, weak labels
}

// add puts aside the labels that Prometheus gives to a target, which count only if the exporter has none of its own.
func (s *seriesLabels) add(name string, value []byte) {
	switch c := prometheusLabels[squash(name)]; {
	case name == "instance":
		host, _, _ := bytes.Cut(value, []byte(":"))
		s.weak = s.weak.with(nodeLabel, host)
	case c.role == labelRole && (c.label == podLabel || c.label == namespaceLabel) &&
		!strings.HasPrefix(name, "exported_"):
		s.weak = s.weak.with(c.label, value)
	case c.role == labelRole:
		s.key = s.key.with(c.label, value)
	}
}

func (s *seriesLabels) all() labels { return append(s.key, s.weak...) }

func isExporterLine(_ *log, line []byte) bool {
	name, _, found := bytes.Cut(trim(line), []byte("{"))
	return found && hasPrefixFold(name, "DCGM_FI_")
}

// readExporter reads dcgm-exporter's text: one scrape, or several one after another.
func readExporter(l *log) {
	measures, streams := map[string]*measure{}, map[string]*stream{}
	var words [][]byte
	var v values
	for line := range l.lines() {
		line = trim(line)
		opening, closing := bytes.IndexByte(line, '{'), bytes.LastIndexByte(line, '}')
		switch {
		case len(line) > 0 && line[0] == '#':
			if rest := trim(line[1:]); !hasPrefixFold(rest, "HELP") && !hasPrefixFold(rest, "TYPE") {
				l.takeDate(line)
			}
			continue
		case opening < 0 && !l.unended:
			l.other(line)
			continue
		case closing < opening || opening < 0:
			l.skip(cutShort)
			continue
		}
		if len(measures) > maxColumns || len(streams) > maxGPUs {
			clear(measures)
			clear(streams)
		}
		m, known := measures[string(line[:opening])]
		if !known {
			m = dcgmMeasure(line[:opening])
			measures[string(line[:opening])] = m
		}
		if m == nil {
			continue
		}
		text := line[opening+1 : closing]
		s, known := streams[string(text)]
		if !known {
			s = l.stream(parseLabels(text))
			streams[string(text)] = s
		}
		when, ok := moment{}, true
		words = split(words[:0], line[closing+1:], blanks)
		if len(words) > 1 {
			when, ok = l.timeOf(words[1], 1)
		}
		if len(words) == 0 || len(words) > 2 || !ok || when.kind == relative ||
			bytes.IndexByte(text, '{') >= 0 && bytes.Contains(text, []byte("DCGM_FI_DEV")) {
			l.skip(cutShort)
			continue
		} else if l.unended {
			l.assume("The last line, %d, has no line end, so its value may be cut short.", l.line)
		}
		v.known = slotSet{}
		l.measure(m, words[0], &v)
		var present slotSet
		present.add(m.slot)
		present.remove(lastXid)
		l.add(s, when, present, &v)
	}
}

func dcgmMeasure(name []byte) *measure {
	c := commonNames()[squash(string(name))]
	if c.role != measureRole || !hasPrefixFold(trim(name), "DCGM_FI_") {
		return nil
	}
	return new(newMeasure(c.slot, c.scale))
}

func parseLabels(text []byte) labels {
	var all seriesLabels
	for {
		name, rest, found := bytes.Cut(text, []byte(`"`))
		if !found {
			return all.all()
		}
		var value []byte
		for ; len(rest) > 0 && rest[0] != '"'; rest = rest[1:] {
			if rest[0] == '\\' && len(rest) > 1 {
				rest = rest[1:]
			}
			value = append(value, rest[0])
		}
		all.add(string(bytes.Trim(name, ",= ")), value)
		text = rest[min(1, len(rest)):]
	}
}

// takeSeries reads one element of the result of a Prometheus query, range or instant.
func (r *jsonReader) takeSeries(series node) bool {
	metric, points := r.child(series, "metric"), r.child(series, "values")
	if points == none {
		points = r.child(series, "value")
	}
	if metric == none || points == none {
		return false
	}
	r.format, r.vendor = "Prometheus JSON", "nvidia"
	var all seriesLabels
	for field := range r.children(metric) {
		all.add(strings.ToLower(string(r.key(field))), r.text(field))
	}
	name := r.text(r.child(metric, "__name__"))
	m := dcgmMeasure(name)
	if names := r.Columns.inOrder; len(name) == 0 && len(names) == 1 && lookUp(names[0], nil).role == measureRole {
		m = new(newMeasure(lookUp(names[0], nil).slot, lookUp(names[0], nil).scale))
	} else if len(name) == 0 {
		r.refuse("a series has no __name__, which a function in the query drops. Say what it is, " +
			"such as --columns gpu_util_pct")
	}
	if m == nil {
		return true
	}
	s := r.stream(all.all())
	take := func(point node) {
		if at := point + 1; r.nodes[point].end == point+3 {
			if when, ok := r.timeOf(r.text(at), 1); ok {
				r.values.known = slotSet{}
				r.measure(m, r.text(at+1), &r.values)
				r.add(s, when, slotSet{}, &r.values)
				return
			}
		}
		r.skip("a point with no time")
	}
	for point := range r.children(points) {
		if r.nodes[point].kind != '[' {
			take(points)
			break
		}
		take(point)
	}
	return true
}
