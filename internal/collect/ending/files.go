package ending

import (
	"encoding/json"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// StderrSize is how much this process's stderr holds already. It does not wait for a file server.
func StderrSize() int64 {
	var stat unix.Statx_t
	if unix.Statx(unix.Stderr, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_SIZE, &stat) != nil {
		return 0
	}
	return int64(stat.Size)
}

// readTail reads the end of a regular file, from no earlier than an offset. It opens nothing else:
// to open a pipe or a terminal could change what the job sees.
func readTail(path string, from int64) (tail string, isRegular bool) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return "", false
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return "", false
	}
	defer func() { _ = file.Close() }()
	size, _ := file.Seek(0, io.SeekEnd)
	if from > size { // it was truncated
		from = 0
	}
	data, _ := io.ReadAll(io.NewSectionReader(file, max(from, size-TailBytes), TailBytes))
	if size-from > TailBytes {
		return WholeLines(string(data)), true
	}
	return string(data), true
}

// WholeLines drops the first line of a text that was cut, which could begin inside a secret.
func WholeLines(cut string) string {
	_, rest, _ := strings.Cut(cut, "\n")
	return rest
}

// readErrorFile reads the file that torchrun has a worker write, if its entry point is marked @record.
func readErrorFile(path string) string {
	var file struct {
		Message struct{ Message string }
	}
	contents, _ := readTail(path, 0)
	if json.Unmarshal([]byte(contents), &file) != nil {
		return ""
	}
	line, _, _ := strings.Cut(strings.TrimSpace(file.Message.Message), "\n")
	return safeLine(line)
}
