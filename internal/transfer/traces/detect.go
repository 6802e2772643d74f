package traces

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gpuwrap/gpuwrap/internal/base/decompress"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const (
	headBytes = 256 << 10
	// highestRatio is above that for logs, since a trace repeats names of several kilobytes.
	highestRatio = 1000
	sqliteMagic  = "SQLite format 3\x00"
)

var (
	// A trace is an object with one of these keys, or a bare list of events.
	traceKeys = regexp.MustCompile(`"(traceEvents|deviceProperties|distributedInfo)"\s*:|^\s*\[[^\]]*"ph"\s*:`)
	// traceSuffix is how the files in a directory that may be traces end.
	traceSuffix = regexp.MustCompile(`(?i)(\.pt)?(\.trace)?\.(json|sqlite3?|db|nsys-rep|qdrep)(\.gz|\.zst|\.bz2)?$`)
)

// IsTrace reports whether a path is a profiler's trace, or a directory of them. It reads nothing from a pipe.
func IsTrace(path string) bool {
	return isTraceFile(path) || len(filesIn(path)) > 0
}

func isTraceFile(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	if isNsightReport(path) || strings.Contains(filepath.Base(path), ".pt.trace.json") {
		return true
	}
	head := headOf(path)
	start := bytes.TrimSpace(head)
	isJSON := bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("["))
	return isJSON && traceKeys.Match(head) || bytes.HasPrefix(head, []byte(sqliteMagic))
}

func isNsightReport(path string) bool {
	return slices.Contains([]string{".nsys-rep", ".qdrep"}, filepath.Ext(path))
}

// headOf is as much of a file's start as can be read.
func headOf(path string) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	in, err := plainText(file)
	if err != nil {
		return nil
	}
	head, _ := io.ReadAll(io.LimitReader(in, headBytes))
	return head
}

func plainText(raw io.Reader) (io.Reader, error) {
	in, err := decompress.ReaderWithin(raw, highestRatio)
	if err != nil {
		return nil, err
	}
	return transform.NewReader(in, unicode.BOMOverride(transform.Nop)), nil
}

// filesIn lists what may be traces in a directory or else in those just below it, as for each profiled step.
// It is empty unless one of them is a trace.
func filesIn(dir string) []string {
	files, below := candidatesIn(dir)
	if slices.ContainsFunc(files, isTraceFile) {
		return files
	}
	files = nil
	for _, child := range below {
		more, _ := candidatesIn(child)
		files = append(files, more...)
	}
	if slices.ContainsFunc(files, isTraceFile) {
		return files
	}
	return nil
}

func candidatesIn(dir string) (files, dirs []string) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, nil
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir():
			dirs = append(dirs, path)
		case traceSuffix.MatchString(path) && !hasExport(path):
			files = append(files, path)
		}
	}
	slices.SortFunc(files, text.CompareNaturally)
	return files, dirs
}

// hasExport reports whether a path is an Nsight Systems report with its export beside it.
func hasExport(path string) bool {
	_, err := os.Stat(stem(path) + ".sqlite")
	return isNsightReport(path) && err == nil
}

func stem(name string) string { return traceSuffix.ReplaceAllString(name, "") }
