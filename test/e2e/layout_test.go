package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// folders are those under internal/. Each imports only those before it.
var folders = []string{
	"base", "record", "gpu", "envdetect", "sampler", "store", "analysis", "transfer", "collect", "report",
}

// goList gives each package of the product with one of its lists, such as Imports.
func goList(t *testing.T, field string) map[string][]string {
	t.Helper()
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, "./cmd/...", "./internal/...")
	list.Dir = harness.Root()
	output, err := list.Output()
	harness.Must(t, err)
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(output), "github.com/gpuwrap/gpuwrap/", "")) {
		words := strings.Fields(line)
		packages[words[0]] = words[1:]
	}
	return packages
}

func folderOf(path string) (folder string, internal bool) {
	below, internal := strings.CutPrefix(path, "internal/")
	folder, _, _ = strings.Cut(below, "/")
	return folder, internal
}

func TestAFolderImportsOnlyThoseBeforeIt(t *testing.T) {
	t.Parallel()
	entries, err := os.ReadDir(filepath.Join(harness.Root(), "internal"))
	harness.Must(t, err)
	for _, entry := range entries {
		if !slices.Contains(folders, entry.Name()) {
			t.Errorf("internal/%s belongs in one of %v", entry.Name(), folders)
		}
	}
	for path, imports := range goList(t, "Imports") {
		from, internal := folderOf(path)
		for _, imported := range imports {
			to, ours := folderOf(imported)
			climbs := slices.Index(folders, to) > slices.Index(folders, from) || from == "report" && to == "collect"
			if internal && ours && climbs {
				t.Errorf("%s must not import %s", path, imported)
			}
			if strings.Contains(imported, "duckdb") && path != "internal/analysis/query" {
				t.Errorf("%s imports DuckDB, which only query may", path)
			}
			if path == "internal/analysis/query" && (imported == "internal/analysis/runs" || to == "store") {
				t.Errorf("query calls back into %s", imported)
			}
		}
	}
}

func TestACommandLinksOnlyWhatItNeeds(t *testing.T) {
	t.Parallel()
	dependencies := goList(t, "Deps")
	for command, links := range map[string]struct {
		needed string
		banned []string
	}{
		"cmd/gpuwrap": {"internal/store", []string{
			"duckdb", "minio", "google.golang.org/grpc", "franz-go", "opentelemetry", "internal/transfer",
		}},
		"cmd/gpuagent":    {"internal/store", []string{"duckdb"}},
		"cmd/gpureport":   {"internal/store", []string{"go-nvml", "franz-go", "opentelemetry"}},
		"cmd/gpu-metrics": {"internal/sampler", []string{"arrow-go"}},
	} {
		if !slices.Contains(dependencies[command], links.needed) {
			t.Errorf("%s no longer links %s", command, links.needed)
		}
		for _, banned := range links.banned {
			if strings.Contains(strings.Join(dependencies[command], " "), banned) {
				t.Errorf("%s must not link %s", command, banned)
			}
		}
	}
	// Arrow's dependencies import net/http, but call none of it.
	for path, imports := range goList(t, "Imports") {
		if slices.Contains(dependencies["cmd/gpuwrap"], path) && slices.Contains(imports, "net/http") {
			t.Errorf("gpuwrap links %s, which speaks HTTP", path)
		}
	}
}
