package amd

import (
	"fmt"
	"strings"
	"testing"
)

func FuzzProperties(f *testing.F) {
	f.Add("simd_count 440\nue: 3\n\nx -1", uint64(1<<63))
	f.Fuzz(func(t *testing.T, before string, id uint64) {
		if got := parseProperties(fmt.Sprintf("%s\nunique_id %d\n", before, id)); got["unique_id"] != id ||
			len(got) > strings.Count(before, "\n")+2 {
			t.Errorf("%v", got)
		}
	})
}
