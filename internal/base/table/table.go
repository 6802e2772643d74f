// Package table is rows with named, typed columns: what SQL gives, and what CSV, JSON and text tables take.
package table

import (
	"database/sql/driver"
	"encoding/json"
	"iter"
	"reflect"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
)

// Cell is nil, or a bool, int64, float64, string, clock.Time, json.Number or (for anything nested) json.RawMessage.
type Cell = driver.Value

// Column has a DuckDB type.
type Column struct {
	Name, Type string
}

// Table may be read once. A row is valid until the next.
type Table struct {
	Columns []Column
	Rows    iter.Seq2[[]Cell, error]
}

// Of makes a table of structs, with a column for each JSON key. A field tagged `table:"-"` is left out.
func Of[T any](items []T) Table { return OfSeq(slices.Values(items)) }

func fieldsOf[T any]() (fields []reflect.StructField, columns []Column) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name != "" && name != "-" && field.Tag.Get("table") != "-" {
			fields, columns = append(fields, field), append(columns, Column{name, typeOf(field.Type)})
		}
	}
	return fields, columns
}

// OfSeq is Of for items that are made one at a time.
func OfSeq[T any](items iter.Seq[T]) Table {
	fields, columns := fieldsOf[T]()
	t := Table{Columns: columns}
	t.Rows = func(yield func([]Cell, error) bool) {
		row := make([]Cell, len(fields))
		for item := range items {
			value := reflect.ValueOf(item)
			for i, field := range fields {
				row[i] = cellOf(value.FieldByIndex(field.Index))
			}
			if !yield(row, nil) {
				return
			}
		}
	}
	return t
}

var timeType = reflect.TypeFor[clock.Time]()

func typeOf(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer:
		return typeOf(t.Elem())
	case reflect.Slice:
		return typeOf(t.Elem()) + "[]"
	case reflect.Map:
		return "MAP(VARCHAR, " + typeOf(t.Elem()) + ")"
	case reflect.Bool:
		return "BOOLEAN"
	case reflect.Float64:
		return "DOUBLE"
	case reflect.Int, reflect.Int64:
		if t == timeType {
			return "TIMESTAMPTZ"
		}
		return "BIGINT"
	case reflect.String:
		return "VARCHAR"
	default:
		return "JSON"
	}
}

func cellOf(v reflect.Value) Cell {
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return nil
		}
		return cellOf(v.Elem())
	case reflect.Bool:
		return v.Bool()
	case reflect.Float64:
		return v.Float()
	case reflect.Int, reflect.Int64:
		if v.Type() == timeType {
			return clock.Time(v.Int())
		}
		return v.Int()
	case reflect.String:
		return v.String()
	default:
		return Nested(v.Interface())
	}
}

// Nested makes a cell of a list, map or struct.
func Nested(value Cell) Cell {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil {
		return nil
	}
	return json.RawMessage(strings.TrimSpace(out.String()))
}
