// Package store keeps recordings on disk: journals while they grow, Parquet once sealed.
// docs/format.md specifies both.
package store

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	journalSuffix = ".journal"
	parquetSuffix = ".parquet"
	tempSuffix    = ".tmp"
	maxNameBytes  = 100
)

// SafeName turns any text into one path element that means nothing to a shell, a glob or Hive partitioning.
// Different texts give different names.
func SafeName(text string) string {
	name := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune("-_.@", r) {
			return r
		}
		return '_'
	}, text)
	name = strings.TrimLeft(name, ".-")
	if name == text && name != "" && len(name) <= maxNameBytes {
		return name
	}
	sum := sha256.Sum256([]byte(text))
	return name[:min(len(name), maxNameBytes/2)] + "_" + hex.EncodeToString(sum[:5])
}

// segmentName is a file's name without its suffix. Only the recording id and segment make it unique.
func segmentName(facts *record.Facts, segment int) string {
	return fmt.Sprintf("r%d-%s-%s-%03d", facts.TaskRank, SafeName(facts.Node), SafeName(facts.RecordingID), segment)
}
