CREATE OR REPLACE TABLE {{.Name}} AS
FROM read_json({{literal .Path}}, format = 'newline_delimited', hive_partitioning = false, columns = {
    {{range .Columns}}{{literal .Name}}: {{literal .Type}}, {{end}}
})
