-- The signals in each bucket of each recording, in the order of series.HostSignals.
SELECT
    recording,
    bucket,
    {{- range .}}
    {{if .IsPeak}}max({{.Name}}){{else if .IsSum}}sum({{.Name}}){{else}}weighted_mean({{.Name}}, weight_us){{end}}::FLOAT,
    {{- end}}
FROM ({{template "host_signals.sql"}})
GROUP BY 1, 2
