package query

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"time"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Query runs a user's SQL. The result must be read before the next query.
func (db *DB) Query(text string) (table.Table, error) {
	defer db.querying().End()
	return db.fetch(text)
}

func (db *DB) fetch(text string) (table.Table, error) {
	rows, err := db.sql.QueryContext(db.ctx, text) //nolint:rowserrcheck // Rows checks it, once they have been read
	if err != nil {
		return table.Table{}, db.explain(err)
	}
	types, err := rows.ColumnTypes()
	if err != nil {
		_ = rows.Close()
		return table.Table{}, err
	}
	var result table.Table
	for _, column := range types {
		name := column.Name()
		for n := 1; slices.ContainsFunc(result.Columns, func(c table.Column) bool { return c.Name == name }); n++ {
			name = fmt.Sprintf("%s_%d", column.Name(), n) // or JSON would lose one
		}
		result.Columns = append(result.Columns, table.Column{Name: name, Type: column.DatabaseTypeName()})
	}
	result.Rows = func(yield func([]table.Cell, error) bool) {
		defer func() { _ = rows.Close() }()
		values, targets, cells := make([]any, len(types)), make([]any, len(types)), make([]table.Cell, len(types))
		for i := range values {
			targets[i] = &values[i]
		}
		for rows.Next() {
			err := rows.Scan(targets...)
			for i, value := range values {
				cells[i] = cellOf(value, result.Columns[i].Type)
			}
			if !yield(cells, err) {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(nil, err)
		}
	}
	return result, nil
}

func cellOf(value table.Cell, typeName string) table.Cell {
	switch v := value.(type) {
	case time.Time:
		if layout, ok := map[string]string{"DATE": time.DateOnly, "TIME": "15:04:05.999999"}[typeName]; ok {
			return v.Format(layout)
		}
		return record.TimeOf(v)
	case []byte:
		if typeName == "UUID" && len(v) == len(duckdb.UUID{}) {
			return new(duckdb.UUID(v)).String()
		}
		return string(v)
	}
	switch v := plain(value).(type) {
	case []table.Cell, map[string]table.Cell:
		return table.Nested(v)
	default:
		return v
	}
}

// plain reduces the driver's types to those that JSON has.
func plain(value table.Cell) table.Cell {
	switch v := value.(type) {
	case nil, bool, string:
		return v
	case time.Time:
		return record.TimeOf(v)
	case *big.Int:
		return json.Number(v.String())
	case duckdb.Decimal:
		return json.Number(v.String())
	case duckdb.Interval:
		return (time.Duration(v.Micros)*time.Microsecond + time.Duration(v.Days+30*v.Months)*24*time.Hour).String()
	case duckdb.Union:
		return plain(v.Value)
	case duckdb.OrderedMap:
		object, values := map[string]table.Cell{}, v.Values()
		for i, key := range v.Keys() {
			object[fmt.Sprint(key)] = nestedPlain(values[i])
		}
		return object
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return v.Int()
	case v.CanUint():
		return json.Number(fmt.Sprint(v.Uint()))
	case v.CanFloat():
		return v.Float()
	case v.Kind() == reflect.Slice:
		list := make([]table.Cell, v.Len())
		for i := range list {
			list[i] = nestedPlain(v.Index(i).Interface())
		}
		return list
	case v.Kind() == reflect.Map:
		object := map[string]table.Cell{}
		for key, element := range v.Seq2() {
			object[fmt.Sprint(key)] = nestedPlain(element.Interface())
		}
		return object
	default:
		return fmt.Sprint(value)
	}
}

func nestedPlain(value table.Cell) table.Cell {
	cell := plain(value)
	if number, ok := cell.(float64); ok && (math.IsNaN(number) || math.IsInf(number, 0)) {
		return nil
	}
	return cell
}
