-- Each stream as users see it, with the columns of its recording in the order that samples has them.
{{range . -}}
CREATE OR REPLACE VIEW {{.Name}} AS
SELECT collected_at, duration_s, recording_id, seq, i.* EXCLUDE (recording_id){{range .Columns}}, s."{{.Name}}"{{end}}
FROM internal.{{.Name}} s
JOIN internal.identities i USING (recording_id);
{{end}}
