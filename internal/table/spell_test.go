package table

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

type spelled struct {
	Text   string            `json:"text"`
	Maybe  *string           `json:"maybe"`
	Count  *int              `json:"count"`
	Figure float64           `json:"figure"`
	At     record.Time       `json:"at"`
	List   []string          `json:"list"`
	Pairs  map[string]string `json:"pairs"`
}

func TestASpellerWritesWhatTheLibrariesDo(t *testing.T) {
	texts := rapid.OneOf(rapid.String(), rapid.StringMatching(`[a-c <=@.-]{0,4}`), rapid.SampledFrom([]string{`\.`, "a,b", `"`, "\xff", "\x7f", "\u202e", "\r\n"}))
	rapid.Check(t, func(t *rapid.T) {
		item := spelled{texts.Draw(t, "text"), rapid.Ptr(texts, true).Draw(t, "maybe"), rapid.Ptr(rapid.Int(), true).Draw(t, "count"), rapid.Float64().Draw(t, "figure"),
			record.Time(rapid.Int64Range(-1e15, 1e17).Draw(t, "at")), rapid.SliceOfN(texts, 0, 2).Draw(t, "list"), rapid.MapOfN(texts, texts, 0, 2).Draw(t, "pairs")}
		if rapid.Bool().Draw(t, "nil") {
			item.List = nil
		}
		var asJSON, asCSV strings.Builder
		encoder, speller, terminal := json.NewEncoder(&asJSON), NewSpeller[spelled](), rapid.Bool().Draw(t, "terminal")
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		if encoder.Encode([]spelled{item}) != nil || Of([]spelled{item}).WriteCSV(&asCSV, terminal) != nil {
			t.Fatal("the libraries failed")
		}
		if got, want := string(speller.AppendJSON([]byte("[\n"), &item))+"\n]\n", EscapeHazards(asJSON.String()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if _, want, _ := strings.Cut(asCSV.String(), "\n"); string(speller.AppendCSV(nil, &item, terminal)) != want {
			t.Errorf("got %q, want %q", speller.AppendCSV(nil, &item, terminal), want)
		}
	})
}
