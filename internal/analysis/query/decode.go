package query

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"reflect"
	"time"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// each runs a query, and visits its rows. A row is valid until the next.
func (db *DB) each(text string, visit func(columns []string, row []driver.Value) error) error {
	defer db.querying().End()
	connection, err := db.sql.Conn(db.ctx)
	if err != nil {
		return err
	}
	// The driver's own rows spare database/sql's conversion of every cell.
	err = connection.Raw(func(raw any) error {
		rows, err := raw.(driver.QueryerContext).QueryContext(db.ctx, text, nil)
		if err != nil {
			return err
		}
		defer func() { _ = rows.Close() }()
		columns := rows.Columns()
		row := make([]driver.Value, len(columns))
		for err = rows.Next(row); err == nil; err = rows.Next(row) {
			if err := visit(columns, row); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	_ = connection.Close()
	return db.explain(err)
}

// collect runs a query, and puts each column in the field of T that has it as its JSON key.
func collect[T any](db *DB, text string) ([]T, error) { return appendRows[T](nil, db, text) }

func appendRows[T any](items []T, db *DB, text string) ([]T, error) {
	var paths [][]int
	err := db.each(text, func(columns []string, row []driver.Value) error {
		if paths == nil {
			paths = fieldPaths(reflect.TypeFor[T](), columns)
		}
		items = append(items, *new(T))
		item := reflect.ValueOf(&items[len(items)-1]).Elem()
		for i, cell := range row {
			assign(item.FieldByIndex(paths[i]), cell)
		}
		return nil
	})
	return items, err
}

func fieldPaths(t reflect.Type, columns []string) [][]int {
	byKey := map[string][]int{}
	for _, field := range reflect.VisibleFields(t) {
		byKey[field.Tag.Get("json")] = field.Index
	}
	paths := make([][]int, len(columns))
	for i, column := range columns {
		paths[i] = byKey[column]
		if paths[i] == nil {
			panic(fmt.Sprintf("%s has no field for the column %s", t, column)) // a slip in our SQL
		}
	}
	return paths
}

// assign leaves the zero value for NULL.
func assign(field reflect.Value, cell table.Cell) {
	if cell == nil {
		return
	}
	if field.Kind() == reflect.Pointer {
		field.Set(reflect.New(field.Type().Elem()))
		field = field.Elem()
	}
	switch value := cell.(type) {
	case string:
		field.SetString(value)
	case float64:
		field.SetFloat(value)
	case int64:
		field.SetInt(value)
	case time.Time:
		field.SetInt(int64(record.TimeOf(value)))
	case []any:
		field.Set(reflect.MakeSlice(field.Type(), len(value), len(value)))
		for i, element := range value {
			assign(field.Index(i), element)
		}
	case duckdb.OrderedMap:
		assignMap(field, value)
	default:
		field.Set(reflect.ValueOf(value).Convert(field.Type()))
	}
}

func assignMap(field reflect.Value, pairs duckdb.OrderedMap) {
	field.Set(reflect.MakeMap(field.Type()))
	values := pairs.Values()
	for i, cell := range pairs.Keys() {
		key, value := reflect.New(field.Type().Key()).Elem(), reflect.New(field.Type().Elem()).Elem()
		assign(key, cell)
		assign(value, values[i])
		field.SetMapIndex(key, value)
	}
}
