package amd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// readText is empty if the file cannot be read.
func readText(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}

// readHex is 0 if the file cannot be read.
func readHex(path string) uint64 {
	number, _ := strconv.ParseUint(strings.TrimPrefix(readText(path), "0x"), 16, 64)
	return number
}

func readNumber(path string) (float64, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return 0, unsupportedIfAbsent(err)
	}
	number, err := strconv.ParseInt(strings.TrimSpace(string(data)), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s does not hold a number", path)
	}
	return float64(number), nil
}

func readProperties(path string) (map[string]uint64, error) {
	data, err := os.ReadFile(path)
	return parseProperties(string(data)), err
}

// parseProperties reads lines of "name value" or "name: value".
func parseProperties(text string) map[string]uint64 {
	properties := map[string]uint64{}
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) == 2 {
			if value, err := strconv.ParseUint(fields[1], 10, 64); err == nil {
				properties[strings.TrimSuffix(fields[0], ":")] = value
			}
		}
	}
	return properties
}

func unsupportedIfAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errors.ErrUnsupported) {
		return gpu.ErrUnsupported
	}
	return err
}
