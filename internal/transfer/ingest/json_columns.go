package ingest

// takeColumns reads a table that is an object of columns, as pandas' to_json writes by default.
func (r *jsonReader) takeColumns(object node) bool {
	var columns []node
	rows := node(0)
	for column := range r.children(object) {
		size := r.nodes[column].end - column - 1
		if size == 0 || len(columns) > 0 && size != rows || len(columns) == maxColumns {
			return false
		}
		for cell := range r.children(column) {
			if r.nodes[cell].end != cell+1 {
				return false
			}
		}
		columns, rows = append(columns, column), size
	}
	t := &r.rows
	t.layout = r.layoutOfKeys(object)
	if t.layout == nil || t.layout.time < 0 || t.layout.processes {
		return false
	}
	for row := range rows {
		t.cells = t.cells[:0]
		for _, column := range columns {
			t.cells = append(t.cells, r.text(column+1+row))
		}
		if problem := t.take(t.cells); problem != "" {
			r.skip(problem)
		}
	}
	return true
}
