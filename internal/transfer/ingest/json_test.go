package ingest

import (
	"fmt"
	"strings"
	"testing"
)

func jsonRow(second int, power string) string {
	return fmt.Sprintf(`{"time":%d,"gpu":0,"util":50,"tags":[1],"power":%s}`, 1773480600+second, power)
}

func TestABrokenObjectCostsOnlyItself(t *testing.T) {
	const want = "3s | 3 rows, 150 %s, 300 J, no MiB"
	broken := jsonRow(1, "900")
	for cut := 1; cut < len(broken); cut++ {
		contents := strings.Join([]string{jsonRow(0, "100"), broken[:cut], jsonRow(2, "100"), jsonRow(3, "100")}, "\n")
		check(t, contents, Options{}, want, "Skipped 1 line: line 2 ")
	}
	indented := "{\n  \"time\": oops,\n  \"devices\": [\n    {\n      \"util\": 1\n    }\n  ]\n}\n"
	check(t, indented+jsonRow(0, "100")+jsonRow(2, "100")+jsonRow(3, "100"), Options{}, want, "Skipped 1 line: line 1 ")
}

func TestPythonsWordsAreUnknown(t *testing.T) {
	list := "[" + jsonRow(0, "NaN") + "," + jsonRow(1, " Infinity") + "," + jsonRow(2, "-Infinity") + "]"
	check(t, list, Options{}, "2s | 3 rows, 100 %s, no J, no MiB")
}
