package traces

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/ncruces/go-sqlite3"
)

const (
	kernelTable = "CUPTI_ACTIVITY_KIND_KERNEL"
	memcpyTable = "CUPTI_ACTIVITY_KIND_MEMCPY"
	memsetTable = "CUPTI_ACTIVITY_KIND_MEMSET"
	graphTable  = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
)

// copyName names CUPTI's kinds of copy as PyTorch does.
const copyName = `'Memcpy' || CASE copyKind WHEN 1 THEN ' HtoD' WHEN 2 THEN ' DtoH' WHEN 8 THEN ' DtoD'
	WHEN 9 THEN ' HtoH' WHEN 10 THEN ' PtoP' WHEN 11 THEN ' HtoD (unified)' WHEN 12 THEN ' DtoH (unified)'
	WHEN 13 THEN ' DtoD (unified)' ELSE '' END`

var rankVariable = regexp.MustCompile(`^(?:RANK|SLURM_PROCID|OMPI_COMM_WORLD_RANK|PMI_RANK)="?(\d{1,7})"?$`)

// export is an Nsight Systems database. It has a table only if it has rows for it.
type export struct {
	*sqlite3.Conn
	// columns has each table's.
	columns map[string][]string
}

func (t *trace) readNsight(ctx context.Context, file *os.File) error {
	t.format = "Nsight Systems"
	if err := checkWhole(file); err != nil {
		return err
	}
	path, err := filepath.Abs(file.Name())
	if err != nil {
		return err
	}
	// An immutable database needs no lock, and gets no file beside it.
	address := url.URL{Scheme: "file", Path: path, RawQuery: "immutable=1"}
	conn, err := sqlite3.OpenFlags(address.String(), sqlite3.OPEN_READONLY|sqlite3.OPEN_URI)
	if err == nil {
		defer func() { _ = conn.Close() }()
		conn.SetInterrupt(ctx)
		err = t.readExport(export{conn, map[string][]string{}})
	}
	if errors.Is(err, sqlite3.CORRUPT) || errors.Is(err, sqlite3.NOTADB) || errors.Is(err, sqlite3.ERROR) {
		return fmt.Errorf("the database is damaged, or not as nsys writes it; export it again (%w)", err)
	}
	return err
}

// checkWhole compares the file's size with its header's, since SQLite reads missing bytes as zeros.
func checkWhole(file *os.File) error {
	var header [32]byte
	_, _ = file.ReadAt(header[:], 0)
	if string(header[:len(sqliteMagic)]) != sqliteMagic {
		return errors.New("it is a compressed SQLite database; unpack it first")
	}
	pageBytes := int64(binary.BigEndian.Uint16(header[16:]))
	if pageBytes == 1 {
		pageBytes = 1 << 16
	}
	last := max(1, pageBytes*int64(binary.BigEndian.Uint32(header[28:]))) - 1
	if _, err := file.ReadAt(header[:1], last); err != nil {
		return errors.New("the file is cut short. Copy it again, or export it again")
	}
	return nil
}

func (t *trace) readExport(db export) error {
	const listing = `SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'`
	err := db.each(listing, func(row *sqlite3.Stmt) error {
		db.columns[row.ColumnText(0)] = append(db.columns[row.ColumnText(0)], row.ColumnText(1))
		return nil
	})
	if err != nil {
		return err
	} else if db.columns["StringIds"] == nil {
		return errForeign
	}
	nameColumn := db.columnOr(kernelTable, "demangledName", "shortName")
	kernelName := "(SELECT value FROM StringIds s WHERE s.id = k." + nameColumn + ")"
	for _, work := range [][2]string{
		{kernelTable, kernelName}, {memcpyTable, copyName}, {memsetTable, "'Memset'"},
		// By default nsys times a CUDA graph as a whole, and not its kernels.
		{graphTable, "'CUDA graph'"},
	} {
		if err := t.readWork(db, work[0], work[1]); err != nil {
			return err
		}
	}
	t.readSession(db)
	return nil
}

func (db export) columnOr(table, column, fallback string) string {
	if slices.Contains(db.columns[table], column) {
		return column
	}
	return fallback
}

// readWork takes an SQL expression for the names.
func (t *trace) readWork(db export, table, name string) error {
	if db.columns[table] == nil {
		return nil
	}
	query := fmt.Sprintf(`SELECT %s, deviceId, %s, start, "end" FROM %s k`,
		db.columnOr(table, "globalPid", "0"), name, table)
	return db.each(query, func(row *sqlite3.Stmt) error {
		start, end := row.ColumnInt64(3), row.ColumnInt64(4)
		return t.add(row.ColumnInt64(0), row.ColumnInt(1), row.ColumnText(2), start, end, 0)
	})
}

// readSession reads when, where and as which rank nsys ran. An export may lack any of these tables.
func (t *trace) readSession(db export) {
	_ = db.each(`SELECT utcEpochNs FROM TARGET_INFO_SESSION_START_TIME`, func(row *sqlite3.Stmt) error {
		t.base = row.ColumnInt64(0)
		return nil
	})
	_ = db.each(`SELECT value FROM TARGET_INFO_SYSTEM_ENV WHERE name = 'Hostname'`, func(row *sqlite3.Stmt) error {
		t.node = row.ColumnText(0)
		return nil
	})
	const variables = `SELECT value FROM META_DATA_CAPTURE WHERE name = 'PROCESS_0:ENVIRONMENT_VARIABLE'`
	_ = db.each(variables, func(row *sqlite3.Stmt) error {
		if match := rankVariable.FindStringSubmatch(row.ColumnText(0)); match != nil {
			rank, _ := strconv.Atoi(match[1])
			t.rank = max(t.rank, rank) // an outer launcher numbers nodes, and so gives less
		}
		return nil
	})
}

func (db export) each(query string, visit func(*sqlite3.Stmt) error) error {
	statement, _, err := db.Prepare(query)
	if err != nil {
		return err
	}
	defer func() { _ = statement.Close() }()
	for statement.Step() {
		if err := visit(statement); err != nil {
			return err
		}
	}
	return statement.Err()
}
