package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/decode"
)

// File is a kind of settings file: lines of "name = value", and comments that start with #.
type File struct {
	// Usual is the path at which a missing file is no error.
	Usual string
	// Set takes a name in lower case, and a value with no quotes.
	Set func(name, value string) error
	// Verbatim, if set, tells the names whose values may hold a #.
	Verbatim func(name string) bool
}

// Read gives a warning for each line that it ignores.
func (f File) Read(path string) (warnings []string, err error) {
	file, err := os.Open(path)
	if path == f.Usual && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(decode.Text(file))
	if err != nil {
		return nil, err
	}
	return f.apply(path, string(data)), nil
}

func (f File) apply(path, contents string) (warnings []string) {
	contents = strings.NewReplacer("\uFEFF", "", "\r\n", "\n", "\r", "\n").Replace(contents)
	for i, line := range strings.Split(contents, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if err := f.applyLine(line); err != nil {
			warnings = append(warnings, fmt.Sprintf("ignoring line %d of %s (%.40q): %v", i+1, path, line, err))
		}
	}
	return warnings
}

func (f File) applyLine(line string) error {
	name, value, ok := strings.Cut(line, "=")
	if !ok {
		return errors.New("want NAME = VALUE")
	}
	name = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(name)), "gpuwrap_")
	if f.Verbatim == nil || !f.Verbatim(name) {
		value, _, _ = strings.Cut(value, "#")
	}
	value = strings.TrimSpace(value)
	last := len(value) - 1
	if last > 0 && value[0] == value[last] && (value[0] == '"' || value[0] == '\'') {
		value = value[1:last]
	}
	return f.Set(name, value)
}
