package render

import (
	"io"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/table"
	"github.com/gpuwrap/gpuwrap/internal/text"
	"github.com/gpuwrap/gpuwrap/internal/wire"
)

// List prints runs in the order given.
func List(out Output, runs []report.Summary) error { return Listing(out, report.ListingOf(runs)) }

// Listing is List for any number of runs.
func Listing(out Output, runs report.Listing) error {
	speller := table.NewSpeller[report.Summary]()
	switch {
	case runs.Len() == 0:
		return write(out, []report.Summary{}, func() table.Table { return table.Of[report.Summary](nil) }, func(*page) {})
	case out.Format == JSON:
		return writeChunks(out, runs.Len(), func(buffer []byte, from, to int) []byte {
			if from == 0 {
				buffer = append(buffer, "[\n"...)
			}
			for s := range runs.Range(from, to) {
				buffer = append(speller.AppendJSON(buffer, s), ",\n"...)
			}
			if to == runs.Len() {
				buffer = append(buffer[:len(buffer)-2], "\n]\n"...)
			}
			return buffer
		})
	case out.Format == CSV:
		if err := table.Of[report.Summary](nil).WriteCSV(out, out.Terminal); err != nil {
			return err
		}
		return writeChunks(out, runs.Len(), func(buffer []byte, from, to int) []byte {
			for s := range runs.Range(from, to) {
				buffer = speller.AppendCSV(buffer, s, out.Terminal)
			}
			return buffer
		})
	default:
		return listText(out, runs)
	}
}

const userColumn = 3

var listColumns = [...]column{{title: "RUN"}, {title: "NAME", flexible: true}, {title: "ELEMENT", hideEmpty: true, dropOrder: 1}, userColumn: {title: "USER", hideEmpty: true, flexible: true},
	{title: "STATE"}, {title: "STARTED"}, {title: "TIME", right: true}, {title: "GPUS", right: true}, {title: "GPU-H", right: true, dropOrder: 3},
	{title: "UTIL", right: true}, {title: "ENERGY", right: true, dropOrder: 2}}

type listRow [len(listColumns)]cell

func listRowOf(s *report.Summary) listRow {
	var element cell
	if s.ArrayJobID != nil {
		element = say(text.Printable(jobOf(*s)))
	}
	return listRow{say(text.Printable(s.RunID)), say(text.Printable(s.Name())), element, say(text.Printable(s.User)), stateOf(s.State), say(localTime(s.StartedAt, "Jan 02 15:04")),
		say(text.Duration(s.DurationS)), knownCount(s.GPUCount), known(s.GPUSeconds, text.Hours), utilization(s.GPUUtilPct), known(s.EnergyJ, text.Energy)}
}

// listChunk keeps its cells packed until the widths are known, which takes a fifth of the memory.
type listChunk struct {
	cells        string
	widest       listRow
	severalUsers bool
}

func listText(out Output, runs report.Listing) error {
	var firstUser string
	for s := range runs.Range(0, 1) {
		firstUser = s.User
	}
	chunks := make([]listChunk, chunkCount(runs.Len()))
	_ = writeChunks(io.Discard, runs.Len(), func(buffer []byte, from, to int) []byte {
		chunk, packed := &chunks[from/chunkRows], wire.Writer(buffer)
		var widths [len(listColumns)]int
		for s := range runs.Range(from, to) {
			chunk.severalUsers = chunk.severalUsers || s.User != firstUser
			row := listRowOf(s)
			for i, c := range &row {
				packed.Text(c.text)
				if packed.Text(string(c.tone)); len(c.text) > widths[i] && text.Width(c.text) > widths[i] { // no text is wider than it is long
					widths[i], chunk.widest[i] = text.Width(c.text), c
				}
			}
		}
		chunk.cells = string(packed)
		return packed
	})
	g, severalUsers := &grid{columns: listColumns[:]}, slices.ContainsFunc(chunks, func(chunk listChunk) bool { return chunk.severalUsers })
	for i := range chunks {
		if g.add(chunks[i].widest[:]...); !severalUsers {
			chunks[i].widest[userColumn] = cell{}
		}
	}
	widths := g.widths(out.Width)
	return writeChunks(out, runs.Len(), func(buffer []byte, from, _ int) []byte {
		if from == 0 {
			buffer = g.appendRow(buffer, widths, g.titles(), out.Color)
		}
		var row listRow
		for r := wire.NewReader(chunks[from/chunkRows].cells); r.More(); {
			for i := range row {
				row[i] = cell{r.Text(), tone(r.Text())}
			}
			buffer = g.appendRow(buffer, widths, row[:], out.Color)
		}
		return buffer
	})
}
