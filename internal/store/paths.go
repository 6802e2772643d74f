// Package store keeps recordings on disk: journals while they grow, Parquet once sealed.
// docs/format.md specifies both.
package store

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	journalSuffix = ".journal"
	parquetSuffix = ".parquet"
	tempSuffix    = ".tmp"
	maxNameBytes  = 100
	// skipPrefix begins every name in a run's directory that is not Parquet's. pandas, pyarrow and Spark skip those.
	skipPrefix = "_"
)

// Only files with the names that we give are ever removed.
var (
	// IsSegmentName tells a journal or a sealed file from a copy that someone made under another name.
	IsSegmentName = matcher(`^(r-?\d+-.+-\d{3,}\.parquet|_?r-?\d+-.+-\d{3,}\.journal)$`)
	isPackName    = matcher(`^samples-[a-z2-7]{12}\.parquet$`)
	isOrdersName  = matcher(`^_?(guard-\d+-.*|stacks)\.orders$`)
	isTempName    = matcher(`^\.[A-Z2-7]{26}\.tmp$`)
)

// matcher compiles its pattern on first use, so that gpuwrap starts no later.
func matcher(pattern string) func(name string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
	return func(name string) bool { return compiled().MatchString(name) }
}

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

// segmentOf gives the segmentName of a journal or a sealed file.
func segmentOf(path string) string {
	if IsJournal(path) {
		path = sealedPath(path)
	}
	return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
}

// segmentName is a file's name without its suffix. Only the recording id and segment make it unique.
func segmentName(facts *record.Facts, segment int) string {
	return fmt.Sprintf("r%d-%s-%s-%03d", facts.TaskRank, SafeName(facts.Node), SafeName(facts.RecordingID), segment)
}
