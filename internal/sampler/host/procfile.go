package host

import (
	"bytes"
	"strconv"

	"golang.org/x/sys/unix"
)

// procFile is a small file in /proc that is read on every tick. Opening it and parsing it whole, as procfs does,
// would cost more than sampling a GPU.
type procFile struct {
	path string
	fd   int // 0 while it is closed
}

func procFileOf(pid int, name string) procFile {
	return procFile{path: "/proc/" + strconv.Itoa(pid) + "/" + name}
}

// read is empty if the process has gone, or there is no path.
func (f *procFile) read(buffer []byte) []byte {
	if f.path == "" {
		return nil
	}
	if f.fd == 0 {
		fd, err := unix.Open(f.path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil
		}
		f.fd = fd
	}
	size, _ := unix.Pread(f.fd, buffer, 0)
	return buffer[:max(0, size)]
}

func (f *procFile) close() {
	if f.fd != 0 {
		_ = unix.Close(f.fd)
		f.fd = 0
	}
}

// Fields of /proc/PID/stat, numbered as in proc(5).
const (
	statState         = 3
	statParent        = 4
	statFlags         = 9
	statFirstCPUTime  = 14
	statLastCPUTime   = 17
	statThreads       = 20
	statStartTime     = 22
	statResidentPages = 24
	statExitSignal    = 38 // -1 in a thread
)

type stat [statExitSignal + 1]int64

func parseStat(line []byte) (fields stat, ok bool) {
	at := statState
	// The program's name comes before, in brackets, and may hold anything.
	for field := range bytes.SplitSeq(line[min(bytes.LastIndexByte(line, ')')+2, len(line)):], []byte(" ")) {
		fields[at] = leadingNumber(field)
		if at == statExitSignal {
			return fields, true
		}
		at++
	}
	return fields, false
}

// parseIO reads the first two lines of /proc/PID/io.
func parseIO(text []byte) (read, wrote float64, ok bool) {
	_, afterRead, _ := bytes.Cut(text, []byte("rchar: "))
	_, afterWrote, ok := bytes.Cut(afterRead, []byte("wchar: "))
	return float64(leadingNumber(afterRead)), float64(leadingNumber(afterWrote)), ok
}

func leadingNumber(text []byte) (number int64) {
	if len(text) > 0 && text[0] == '-' {
		return -leadingNumber(text[1:])
	}
	for _, digit := range text {
		if digit < '0' || digit > '9' {
			break
		}
		number = number*10 + int64(digit-'0')
	}
	return number
}
