-- The lowest, mean and highest reading of each signal over all recordings, in the order of series.HostSignals.
SELECT
    bucket,
    {{- range .}}
    min({{.Name}})::FLOAT, weighted_mean({{.Name}}, weight_us)::FLOAT, max({{.Name}})::FLOAT,
    {{- end}}
FROM ({{template "host_signals.sql"}})
GROUP BY 1
