package record

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/format.md")

// checkTable compares the first table after a heading in docs/format.md with its rows.
func checkTable(t *testing.T, heading string, rows []string) {
	t.Helper()
	const path, rule = "../../docs/format.md", "---|\n"
	page, err := os.ReadFile(path)
	before, rest, hasHeading := strings.Cut(string(page), heading+"\n")
	intro, rest, hasTable := strings.Cut(rest, rule)
	if err != nil || !hasHeading || !hasTable {
		t.Fatalf("%s needs the heading %q, and then a table's header (%v)", path, heading, err)
	}
	got, after, _ := strings.Cut("\n"+rest, "\n\n")
	want := strings.Join(rows, "\n")
	if *update {
		if err := os.WriteFile(path, []byte(before+heading+"\n"+intro+rule+want+"\n\n"+after), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if got != "\n"+want {
		t.Errorf("%q in %s is out of date; run this package's tests with -update", heading, path)
	}
}

func columnRow(name string, columnType ColumnType, unit, meaning string) string {
	return fmt.Sprintf("| `%s` | %s | %s | %s |", name, columnType, unit, meaning)
}

func TestTheDocsListEveryColumn(t *testing.T) {
	var rows []string
	for _, c := range Columns() {
		rows = append(rows, columnRow(c.Name, c.Type, c.Unit, c.Meaning))
	}
	checkTable(t, "## Columns", rows)
}

func TestTheDocsListEveryStream(t *testing.T) {
	for _, stream := range Streams {
		var rows []string
		for _, c := range stream.Columns {
			rows = append(rows, columnRow(c.Name, c.Type, c.Unit, c.Meaning))
		}
		checkTable(t, "### `"+stream.Name+"`", rows)
	}
}

func TestTheDocsListEveryCause(t *testing.T) {
	var rows []string
	for _, info := range causes {
		rows = append(rows, fmt.Sprintf("| `%s` | `%s` | %s |", info.kind, info.cause, info.meaning))
	}
	checkTable(t, "## Events", rows)
}

func TestEveryStreamCanBeStored(t *testing.T) {
	for _, stream := range Streams {
		var names []string
		for _, c := range RecordingColumns() {
			names = append(names, c.Name)
		}
		for _, c := range stream.StoredColumns() {
			if c.Name == "" || slices.Contains(names, c.Name) {
				t.Errorf("%s: the name %q is empty or taken", stream.Name, c.Name)
			}
			names = append(names, c.Name)
		}
		for _, c := range stream.Columns {
			if c.Type != Double && (c.Decimals != 0 || c.Type != BigInt && !c.IsText()) {
				t.Errorf("%s.%s: a stream cannot hold %s with %d decimals", stream.Name, c.Name, c.Type, c.Decimals)
			}
		}
	}
}
