-- A stream's stored rows. Of a part that was cut, the next segment has the later ticks.
CREATE OR REPLACE VIEW internal.{{.Name}}_parts AS
({{template "read_parquet.sql" .Whole}})
{{range .Cut -}}
UNION ALL (FROM ({{template "read_parquet.sql" .}}) WHERE seq < {{.BelowSeq}})
{{end}};

{{if .Repeated -}}
-- Where a recording has no host stream, each of its GPU rows repeats the tick's readings.
CREATE OR REPLACE VIEW internal.host_in_samples AS
SELECT collected_at, duration_s, recording_id, seq, source{{range .Repeated}}, {{.}}{{end}}
FROM ({{template "read_parquet.sql" .Samples}})
WHERE recording_id IN (SELECT recording_id FROM internal.recordings WHERE NOT has_host_stream);

CREATE OR REPLACE VIEW internal.host AS
FROM internal.host_parts
UNION ALL BY NAME
SELECT collected_at, max(duration_s) AS duration_s, recording_id, seq{{range .Repeated}}, max({{.}}) AS {{.}}{{end}}
FROM internal.host_in_samples
WHERE source = 'wrap'{{range .Repeated}} OR {{.}} IS NOT NULL{{end}}
GROUP BY collected_at, recording_id, seq;
{{- else -}}
CREATE OR REPLACE VIEW internal.{{.Name}} AS FROM internal.{{.Name}}_parts;
{{- end}}
