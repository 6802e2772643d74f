package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

var (
	codeBlock     = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan      = regexp.MustCompile("`[^`\n]*`")
	markdownLink  = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading       = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor   = regexp.MustCompile(`[^\pL\pN _-]`)
	helpCommands  = regexp.MustCompile(`(?s)COMMANDS:\n(.*?)\n\n`)
	helpCommand   = regexp.MustCompile(`(?m)^ +([a-z-]+) `)
	helpFlag      = regexp.MustCompile(`(?m)^ +(--[a-z0-9-]+)`)
	flagInTheDocs = regexp.MustCompile(`--[a-z0-9-]+`)
)

func readPage(t *testing.T, path string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(harness.Root(), path))
	harness.Must(t, err)
	return string(page)
}

func captures(pattern *regexp.Regexp, text string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// anchors are those that GitHub gives a page's headings.
func anchors(page string) (all []string) {
	seen := map[string]int{}
	for _, title := range captures(heading, codeBlock.ReplaceAllString(page, "")) {
		anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
		seen[anchor]++
		if seen[anchor] > 1 {
			anchor = fmt.Sprint(anchor, "-", seen[anchor]-1)
		}
		all = append(all, anchor)
	}
	return all
}

func TestManualLinksResolve(t *testing.T) {
	t.Parallel()
	pages := []string{"README.md", "CHANGELOG.md"}
	docs, err := filepath.Glob(filepath.Join(harness.Root(), "docs", "*.md"))
	harness.Must(t, err)
	for _, path := range docs {
		page := "docs/" + filepath.Base(path)
		pages = append(pages, page)
		if !strings.Contains(readPage(t, "README.md"), "("+page+")") {
			t.Errorf("README.md does not list %s", page)
		}
	}
	for _, page := range pages {
		prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(readPage(t, page), ""), "")
		for _, link := range captures(markdownLink, prose) {
			if strings.Contains(link, "://") {
				continue
			}
			path, anchor, _ := strings.Cut(link, "#")
			target := page
			if path != "" {
				target = filepath.Join(filepath.Dir(page), path)
			}
			if _, err := os.Stat(filepath.Join(harness.Root(), target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, link)
			} else if anchor != "" && !slices.Contains(anchors(readPage(t, target)), anchor) {
				t.Errorf("%s links to %s, but %s has no such heading", page, link, target)
			}
		}
	}
}

func TestManualHasEveryCommandAndFlag(t *testing.T) {
	t.Parallel()
	lab, page := harness.New(t, ""), readPage(t, "docs/cli.md")
	documented := flagInTheDocs.FindAllString(page, -1)
	for _, program := range []string{"gpuwrap", "gpureport", "gpuagent", "gpu-metrics"} {
		help := lab.Run(program, "--help").Stdout
		for _, command := range captures(helpCommand, strings.Join(captures(helpCommands, help), "")) {
			if !regexp.MustCompile("`(" + program + " )?" + command + "[ `]").MatchString(page) {
				t.Errorf("docs/cli.md lacks %s %s", program, command)
			}
			help += lab.Run(program, command, "--help").Stdout
		}
		flags := captures(helpFlag, help)
		if len(flags) == 0 {
			t.Errorf("found no flags in the help of %s:\n%s", program, help)
		}
		slices.Sort(flags)
		for _, flag := range slices.Compact(flags) {
			if !slices.Contains(documented, flag) {
				t.Errorf("docs/cli.md lacks %s of %s", flag, program)
			}
		}
	}
}
