-- Where the workers' time went in some spans, by the samples. Each weighs as much as the time that it stands for.
WITH weighed AS (
    SELECT
        "function",
        {{if .ByFile}}regexp_replace(location, ':\d+$', ''){{else}}location{{end}} AS place,
        (duration_s * 1e3 {{if .WaitingOnly}}* gpus_waiting_pct{{end}})::BIGINT AS weight
    FROM internal.stacks s
    JOIN internal.stack_clocks c USING (recording_id)
    SEMI JOIN internal.stack_spans t
        ON epoch_us(s.collected_at) + c.shift_us >= t.from_us AND epoch_us(s.collected_at) + c.shift_us < t.to_us
    WHERE reason = 'sample' AND weight > 0
        {{- if .Recordings}} AND recording_id IN ({{range .Recordings}}{{literal .}}, {{end}}NULL){{end}}
)
SELECT
    "function",
    place AS location,
    (100 * sum(weight) / sum(sum(weight)) OVER ())::DOUBLE AS time_pct,
    count(*) AS samples,
    (sum(count(*)) OVER ())::BIGINT AS of_samples
FROM weighed
GROUP BY "function", place
ORDER BY time_pct DESC, "function", place
LIMIT {{.Limit}}
