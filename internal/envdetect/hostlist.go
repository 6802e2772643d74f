package envdetect

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// maxHosts bounds the expansion of a host list.
const maxHosts = 1 << 18

// ExpandHostlist expands Slurm's "a[01-03,7],b".
func ExpandHostlist(list string) (names []string) {
	start, inBrackets := 0, false
	for i, r := range list + "," {
		inBrackets = r == '[' || inBrackets && r != ']'
		if r == ',' && !inBrackets {
			if start < i {
				names = expandHost(names, "", list[start:i])
			}
			start = i + 1
		}
	}
	return names
}

func expandHost(names []string, done, rest string) []string {
	prefix, rest, bracketed := strings.Cut(rest, "[")
	if !bracketed {
		return append(names, done+prefix)
	}
	ranges, rest, _ := strings.Cut(rest, "]")
	for span := range strings.SplitSeq(ranges, ",") {
		from, to, _ := strings.Cut(span, "-")
		first, firstErr := strconv.ParseUint(from, 10, 24)
		last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 24)
		for n := first; firstErr == nil && lastErr == nil && n <= last && len(names) < maxHosts; n++ {
			before := len(names)
			names = expandHost(names, fmt.Sprintf("%s%s%0*d", done, prefix, len(from), n), rest)
			if len(names) == before {
				return names // a later range is malformed
			}
		}
	}
	return names
}
