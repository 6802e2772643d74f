package record

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the table of columns in docs/format.md")

func TestTheDocsListEveryColumn(t *testing.T) {
	const path, header = "../../docs/format.md", "| Column | Type | Unit | Meaning |\n|---|---|---|---|\n"
	want := ""
	for _, c := range Columns() {
		want += fmt.Sprintf("| `%s` | %s | %s | %s |\n", c.Name, c.Type, c.Unit, c.Meaning)
	}
	page, err := os.ReadFile(path)
	before, rest, found := strings.Cut(string(page), header)
	if err != nil || !found {
		t.Fatalf("%s has no table of columns (%v)", path, err)
	}
	got, after, _ := strings.Cut(rest, "\n\n")
	if *update {
		if err := os.WriteFile(path, []byte(before+header+want+"\n"+after), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if got+"\n" != want {
		t.Errorf("%s is out of date; run go test ./internal/record -update", path)
	}
}
