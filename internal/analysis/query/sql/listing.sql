-- A listing's summaries and usage: from the files for the runs that compact has summed up, and fresh for the rest.
{{range $name, $paths := .}}
CREATE OR REPLACE VIEW internal.listed_{{$name}} AS
SELECT s.*, l.run, l.picked
FROM internal.fresh_{{$name}} s
JOIN internal.listed l ON l.user = s.user AND l.run_id = s.run_id AND NOT l.stored
{{if $paths -}}
UNION ALL
SELECT s.*, l.run, l.picked
FROM read_parquet([{{range $paths}}{{literal .}}, {{end}}], hive_partitioning = false) s
JOIN internal.listed l ON l.user = s.user AND l.run_id = s.run_id AND l.stored
{{- end}};
{{end}}
