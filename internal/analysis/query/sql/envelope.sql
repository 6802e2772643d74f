-- The lowest, mean and highest reading of some metrics, in buckets of elapsed time: for each GPU, or for all together.
-- A row belongs to the bucket in which its middle lies. A first row stands for no time, but is a reading.
WITH placed AS NOT MATERIALIZED (
    SELECT
        s.*, t.track AS gpu_position, t.origin_us, greatest(s.to_us - s.from_us, 1)::DOUBLE AS weight_us,
        least(greatest((((s.from_us + s.to_us) >> 1) - t.origin_us) // t.step_us, 0), t.buckets - 1) AS bucket
    FROM internal.owned s
    JOIN internal.tracks t USING (share)
),
bands AS (
    SELECT
        {{if .Together}}0::BIGINT{{else}}gpu_position{{end}} AS track,
        bucket,
        min(from_us - origin_us) / 1e6 AS from_s,
        max(to_us - origin_us) / 1e6 AS to_s,
        sum(weight_us) / 1e6 AS seconds,
        {{- range .Columns}}
        min({{.}}) AS low_{{.}}, weighted_mean({{.}}, weight_us) AS mean_{{.}}, max({{.}}) AS high_{{.}},
        {{- end}}
    FROM placed
    GROUP BY 1, 2
)
{{- if .Traced}},
-- An extreme stands out if it is a tenth of the metric's scale from the mean, or a dip that far below the means
-- around it. Readings within a fiftieth of the scale tie with it.
bounds AS (
    SELECT
        bucket,
        {{- range .Traced}}
        max(high_{{.}}) OVER () AS scale_{{.}},
        CASE WHEN greatest(mean_{{.}}, median(mean_{{.}}) OVER nearby) - low_{{.}} > scale_{{.}} / 10
            THEN low_{{.}} + scale_{{.}} / 50 END AS dip_{{.}},
        CASE WHEN high_{{.}} - mean_{{.}} > scale_{{.}} / 10 THEN high_{{.}} - scale_{{.}} / 50 END AS spike_{{.}},
        {{- end}}
    FROM bands
    WINDOW nearby AS (ORDER BY bucket ROWS BETWEEN 2 PRECEDING AND 2 FOLLOWING)
),
-- A bit for each GPU, set for those that had the extreme.
sources AS (
    SELECT
        bucket,
        {{- range .Traced}}
        (bitstring_agg(gpu_position, 0, {{$.LastGPU}}) FILTER ({{.}} <= dip_{{.}}))::VARCHAR AS lowest_{{.}},
        (bitstring_agg(gpu_position, 0, {{$.LastGPU}}) FILTER ({{.}} >= spike_{{.}}))::VARCHAR AS highest_{{.}},
        {{- end}}
    FROM placed
    JOIN bounds USING (bucket)
    GROUP BY bucket
)
SELECT * FROM bands LEFT JOIN sources USING (bucket)
{{- else}}
SELECT * FROM bands
{{- end}}
