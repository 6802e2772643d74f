-- The signals in each bucket of each track, in the order of series.Signals.
SELECT
    c.track,
    least(greatest(c.bucket, 0), t.buckets - 1),
    {{- range .AllSignals}}
    {{if .IsPeak -}}
    max(signal_{{.Name}})::FLOAT,
    {{- else if .IsSum -}}
    sum(signal_{{.Name}})::FLOAT,
    {{- else -}}
    internal.mean_of(sum(signal_{{.Name}}), sum(signal_{{.Name}}_us))::FLOAT,
    {{- end}}
    {{- end}}
FROM {{.Table}} c
JOIN internal.tracks t USING (share)
WHERE c.sum_us > 0
GROUP BY 1, 2
