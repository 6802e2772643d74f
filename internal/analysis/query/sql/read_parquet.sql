-- Some files with today's columns, even if they are older or there are none.
-- Unlike union_by_name, a schema does not hold every file's footer in memory.
{{if .Paths -}}
FROM read_parquet([{{range .Paths}}{{literal .}}, {{end}}], hive_partitioning = false, schema = MAP {
    {{range .Columns -}}
    {{literal .Name}}: {name: {{literal .Name}}, type: {{literal .Type}}, default_value: NULL},
    {{end}}
})
{{- else -}}
SELECT {{range .Columns}}NULL::{{.Type}} AS "{{.Name}}", {{end}} LIMIT 0
{{- end}}
