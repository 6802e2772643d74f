package ingest

import (
	"bytes"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

func isSMITable(_ *log, line []byte) bool {
	line = trim(line)
	return len(line) > 0 && line[0] == '|' && hasPrefixFold(trim(line[1:]), "NVIDIA-SMI")
}

// readSMITable reads plain nvidia-smi in a loop. Each GPU has a line that names it, and then one of readings:
//
//	|   0  NVIDIA A100-SXM4-40GB    On  | 00000000:07:00.0 Off |           0 |
//	| N/A   34C    P0     55W / 400W    |  512MiB / 40960MiB   | 97% Default |
func readSMITable(l *log) {
	var measures [slotCount]measure
	for _, s := range []slot{
		record.Temp, record.Power, record.PowerLimit, record.MemUsed, record.MemTotal, record.GPUUtil,
	} {
		measures[s] = newMeasure(s, 1)
	}
	var driver []byte
	var key labels
	var parts, words [][]byte
	var v values
	read := func(s slot, cell []byte) { l.measure(&measures[s], cell, &v) }
	for line := range l.lines() {
		line = trim(line)
		if len(line) == 0 || line[0] == '+' || line[0] == '|' && isRule(line) {
			continue
		} else if line[0] != '|' {
			l.other(line)
			continue
		}
		if isSMITable(l, line) {
			driver, key = driverIn(line), key[:0]
		}
		parts = split(parts[:0], line, '|')
		if len(parts) != 5 {
			if line[len(line)-1] != '|' || len(key) > 0 {
				l.skip(cutShort)
			}
			key = key[:0]
			continue
		}
		words = split(words[:0], parts[1], blanks)
		bus, _, _ := bytes.Cut(parts[2], []byte(" "))
		if len(words) > 2 && isDigit(words[0][0]) && bytes.Count(bus, []byte(":")) == 2 {
			name := trim(parts[1][len(words[0]) : len(parts[1])-len(words[len(words)-1])])
			key = key[:0].with(indexLabel, words[0]).with(nameLabel, name).with(busLabel, bus).with(driverLabel, driver)
		} else if len(key) > 0 && len(words) > 2 {
			v.known = slotSet{}
			read(record.Temp, words[1])
			if last := len(words) - 1; last >= 4 && string(words[last-1]) == "/" {
				read(record.Power, words[last-2])
				read(record.PowerLimit, words[last])
			}
			if used, total, found := bytes.Cut(parts[2], []byte(" /")); found {
				read(record.MemUsed, trim(used))
				read(record.MemTotal, trim(total))
			}
			util, _, _ := bytes.Cut(parts[3], []byte(" "))
			read(record.GPUUtil, util)
			l.add(l.stream(key), moment{}, slotSet{1}, &v)
			key = key[:0]
		}
	}
}

func driverIn(banner []byte) []byte {
	_, rest, _ := bytes.Cut(banner, []byte("Driver Version: "))
	version, _, _ := bytes.Cut(rest, []byte(" "))
	return bytes.Clone(version)
}
