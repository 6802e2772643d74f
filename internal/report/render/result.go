package render

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// maxResultRows bounds the memory that lining up columns takes.
const maxResultRows = 10_000

// Result prints the result of a query. Text is as wide as the columns asked for.
func Result(out Output, result table.Table) error {
	switch out.Format {
	case JSON:
		return result.WriteJSON(out)
	case CSV:
		return result.WriteCSV(out, out.Terminal)
	}
	g, hidden := &grid{}, 0
	for _, c := range result.Columns {
		g.columns = append(g.columns, column{title: text.Printable(c.Name)})
	}
	for row, err := range result.Rows {
		if err != nil {
			return err
		}
		if len(g.rows) == maxResultRows && !out.All {
			hidden++
			continue
		}
		cells := make([]cell, len(row))
		for i, value := range row {
			cells[i], g.columns[i].right = resultCell(value), g.columns[i].right || isNumber(value)
		}
		g.add(cells...)
	}
	p := &page{Output: out}
	p.grid(g)
	if hidden > 0 {
		p.line(cell{
			fmt.Sprintf("… and %s (--all, or --format csv or json, gives all)", text.Plural(hidden, "more row")), dim,
		})
	}
	return p.flush()
}

func resultCell(value table.Cell) cell {
	if number, ok := value.(float64); ok && math.Abs(number) >= 1e-3 && math.Abs(number) < 1e12 {
		return say(strconv.FormatFloat(math.Round(number*1e6)/1e6, 'f', -1, 64))
	} else if value == nil {
		return cell{"NULL", dim}
	}
	return say(table.Format(value))
}

func isNumber(value table.Cell) bool {
	switch value.(type) {
	case int64, float64, json.Number:
		return true
	default:
		return false
	}
}
