// Package html writes a run, a comparison or the fleet as one page that needs no network.
// Text and tables are made here and escaped by html/template. The scripts in assets only draw charts and sort rows.
package html

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"io"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

//go:embed assets uplot/LICENSE uplot/uPlot.*
var files embed.FS

// The scripts share one scope, so each comes after those whose constants it uses. A later style overrides an earlier.
var (
	scripts = []string{
		"common", "canvas", "clock", "tooltip", "pointer", "keys", "chart", "cells", "view", "overlays", "describe",
		"lines", "heatmap", "hiding", "timelines", "trend", "tables",
	}
	styles = []string{"colours", "layout", "verdict", "charts", "tables", "media"}
)

// Page is a report that is ready to write.
type Page struct {
	Title, Subtitle string
	State           cell
	Verdict         cell
	// Remarks qualify the verdict.
	Remarks []string
	Tiles   []tile
	// Shares divide up some GPU time, under SharesTitle.
	SharesTitle string
	Shares      []share
	Findings    []finding
	// Lead comes before the charts, and Tables after them.
	Lead, Tables []grid
	// TrendPeriod is what a bar of the trend covers, such as a week.
	TrendPeriod string
	// Worst follows the table of the worst runs.
	Worst []worstRun
	Facts []fact
	Notes []string
	Data  data
}

// data is what the scripts read.
type data struct {
	Metrics []chartStyle `json:"metrics"`
	Runs    []*chart     `json:"runs"`
	Trend   []trendBin   `json:"trend"`
	// A comparison's verdict is Opening and Clauses, of which the scripts drop those about hidden runs.
	Opening string   `json:"opening,omitempty"`
	Clauses []clause `json:"clauses,omitempty"`
	// Among many groups, the verdict is the first and the last of Times that are shown.
	Times   []clause `json:"times,omitempty"`
	Caveats []caveat `json:"caveats,omitempty"`
}

// clause is some words about some runs. Runs is as in a row.
type clause struct {
	Text string `json:"text"`
	Runs string `json:"runs"`
}

type tile struct{ Label, Value, Detail string }

type fact struct{ Label, Value string }

type share struct {
	Name, Class, Amount string
	Pct                 float64
}

// Write gives the whole file. Its policy lets only its own script run, and lets nothing load.
func (p *Page) Write(out io.Writer) error {
	functions := template.FuncMap{"plain": text.Printable, "fields": strings.Fields, "fill": func(pct float64) int {
		return int(pct + 0.5)
	}}
	layout, err := template.New("page.html").Funcs(functions).ParseFS(files, "assets/templates/*.html")
	if err != nil {
		return err
	}
	script := "/* uPlot\n" + contents("uplot/LICENSE") + "*/\n" + contents("uplot/uPlot.iife.min.js") +
		"(() => {\n'use strict';\n" + assets("scripts", scripts, ".js") + "})();"
	digest := sha256.Sum256([]byte(script))
	return layout.Execute(out, struct {
		*Page
		Script template.JS
		Style  template.CSS
		Policy string
	}{p, template.JS(script), template.CSS(contents("uplot/uPlot.min.css") + assets("styles", styles, ".css")),
		"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src 'unsafe-inline'; " +
			"script-src 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'"})
}

func assets(folder string, names []string, suffix string) string {
	var all strings.Builder
	for _, name := range names {
		all.WriteString(contents("assets/" + folder + "/" + name + suffix))
	}
	return all.String()
}

func contents(name string) string {
	content, err := files.ReadFile(name)
	if err != nil {
		panic(err) // the files are embedded, so this is a slip in the name
	}
	// A browser hashes a script after it has done the same.
	return strings.ReplaceAll(string(content), "\r\n", "\n") + "\n"
}

// list joins the parts that are not empty.
func list(parts ...string) (all string) {
	for _, part := range parts {
		if all != "" && part != "" {
			all += " · "
		}
		all += part
	}
	return all
}

// phrase puts a figure between two words, and is empty if it is unknown.
func phrase(before string, value *float64, format func(float64) string, after string) string {
	if value == nil {
		return ""
	}
	return before + format(*value) + after
}

func orUnknown(value *float64, format func(float64) string) string {
	if value == nil {
		return "unknown"
	}
	return format(*value)
}

func valueOf[T any](known *T) (value T) {
	if known != nil {
		value = *known
	}
	return value
}

// percentOf is unknown if the whole is nothing.
func percentOf(part, whole float64) *float64 {
	if whole <= 0 {
		return nil
	}
	return new(100 * part / whole)
}

func sentence(s string) string { return strings.ToUpper(s[:1]) + s[1:] }

func words[T ~string](kind T) string {
	return strings.NewReplacer("_gpu", " GPU", "_", " ").Replace(string(kind))
}
