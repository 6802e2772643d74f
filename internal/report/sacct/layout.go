package sacct

import (
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const maxColumns = 512

// layout is how to split the rows under one header.
type layout struct {
	header, separator string
	columns           []string
	at                map[string]int
	widths            [][]int
	pattern           *regexp.Regexp
}

var (
	columnName = regexp.MustCompile(`[A-Za-z][A-Za-z0-9]*`)
	// retypedName is a column's name with its words parted, as in "Job ID".
	retypedName = regexp.MustCompile(`job[ _]?(?:id(?:[ _]raw)?|name)|(?:alloc|req)[ _](?:tres|gres)|elapsed[ _]raw`)
	wordBreaks  = strings.NewReplacer(" ", "", "_", "")
	dashes      = regexp.MustCompile(`-+`)
)

// headerOf gives nil for a line that is no header. The delimiter is whatever stands between its first two names.
func headerOf(line string) (*layout, error) {
	lower := strings.ToLower(strings.TrimSpace(line))
	if strings.Contains(lower, "job") { // few rows have it, and each is tried as a header
		lower = retypedName.ReplaceAllStringFunc(lower, wordBreaks.Replace)
	}
	if !strings.Contains(lower, "jobid") {
		return nil, nil
	}
	l := &layout{header: strings.TrimSpace(line), at: map[string]int{}}
	bare := strings.ReplaceAll(lower, `"`, "")
	names := columnName.FindAllStringIndex(bare, maxColumns+1)
	if len(names) < 2 {
		return nil, nil
	} else if len(names) > maxColumns {
		return nil, fatalError{fmt.Errorf("the header has more than the limit of %d columns", maxColumns)}
	}
	l.separator = bare[names[0][1]:names[1][0]]
	if trimmed := strings.Trim(l.separator, " "); trimmed != "" {
		l.separator = trimmed
	} else {
		l.separator = " "
	}
	l.columns = l.split(lower)
	if l.separator == " " {
		l.columns = strings.Fields(bare)
	}
	for i, name := range slices.Backward(l.columns) {
		l.columns[i] = strings.TrimSpace(name)
		l.at[l.columns[i]] = i
	}
	if !l.has("jobid", "jobidraw") {
		return nil, nil
	}
	return l, l.check()
}

func (l *layout) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { _, found := l.at[name]; return found })
}

func (l *layout) check() error {
	hasElapsed := l.has("elapsed", "elapsedraw")
	switch {
	case !l.has("start") && (!l.has("end") || !hasElapsed):
		return errors.New("the header has no Start column")
	case !l.has("end") && !hasElapsed:
		return errors.New("the header has no End column")
	case !l.has(gpuColumns...):
		return errors.New("the header has no AllocTRES column")
	}
	return nil
}

// split knows the quotes that a spreadsheet adds.
func (l *layout) split(line string) []string {
	if len(l.separator) == 1 && (strings.HasPrefix(line, `"`) || strings.Contains(line, l.separator+`"`)) {
		quoted := csv.NewReader(strings.NewReader(line))
		quoted.Comma = rune(l.separator[0])
		if values, err := quoted.Read(); err == nil {
			return values
		}
	}
	return strings.Split(line, l.separator)
}

func (l *layout) values(line string) (values []string, err error) {
	if l.widths != nil {
		if last := l.widths[len(l.widths)-1]; len(strings.TrimRight(line, " ")) > last[1] {
			return nil, errors.New("it is wider than the header")
		}
		for _, at := range l.widths {
			values = append(values, line[min(at[0], len(line)):min(at[1], len(line))])
		}
		return values, nil
	}
	values = l.split(line)
	last := len(l.columns) - 1
	switch {
	case len(values) == last && l.columns[last] == "":
		return append(values, ""), nil
	case len(values) > len(l.columns):
		if matched := l.match(line); matched != nil {
			return matched, nil
		}
	case len(values) == len(l.columns):
		return values, nil
	}
	return nil, fmt.Errorf("it has %d fields where the header has %d", len(values), len(l.columns))
}

const (
	timeShape    = `\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d|(?i:Unknown|None)|[\d/.-]+[T ][\d:]+(?: ?[AP]M|Z|[+-][\d:]+)?|\d*`
	elapsedShape = `(?:\d+-)?\d+:\d\d:\d\d|\d+:\d\d|\d*`
	tresShape    = `(?:[\w/:.-]+=[\w.]+(?:,[\w/:.-]+=[\w.]+)*)?`
)

// shapes has what the columns that we know look like.
var shapes = map[string]string{
	"jobid": `\d+(?:_\[[^\]]*\]|[_+]\d+)?(?:\.\w+)?`, "jobidraw": `\d+(?:\.\w+)?`, "cluster": `[\w.-]*?`,
	"start": timeShape, "end": timeShape, "submit": timeShape, "eligible": timeShape,
	"elapsed": elapsedShape, "suspended": elapsedShape, "elapsedraw": `\d*`,
	"alloctres": tresShape, "reqtres": tresShape, "": "",
}

// match splits a row in which values hold the delimiter, as sacct quotes nothing, by the shapes of its columns.
func (l *layout) match(line string) []string {
	if l.pattern == nil {
		var groups []string
		for _, name := range l.columns {
			shape, known := shapes[name]
			if !known {
				shape = `.*?`
			}
			groups = append(groups, "("+shape+")")
		}
		between := regexp.QuoteMeta(strings.ToValidUTF8(l.separator, "\uFFFD"))
		pattern, err := regexp.Compile(`^ *` + strings.Join(groups, ` *`+between+` *`) + `(?:` + between + `)?\s*$`)
		if err != nil {
			return nil
		}
		l.pattern = pattern
	}
	found := l.pattern.FindStringSubmatch(line)
	if found == nil {
		return nil
	}
	values := found[1:]
	for i := 1; i < len(values) && l.separator == ","; i++ {
		if shapes[l.columns[i-1]] == tresShape && shapes[l.columns[i]] == tresShape && values[i-1] != "" {
			values[i-1], values[i] = partLists(values[i-1], values[i])
		}
	}
	return values
}

// partLists finds where one list of TRES ends and the next begins: at the first name that comes again.
func partLists(first, second string) (string, string) {
	entries, seen := strings.Split(first+","+second, ","), map[string]bool{}
	for i, entry := range entries {
		name, _, _ := strings.Cut(entry, "=")
		if seen[name] {
			return strings.Join(entries[:i], ","), strings.Join(entries[i:], ",")
		}
		seen[name] = true
	}
	return first, second
}
