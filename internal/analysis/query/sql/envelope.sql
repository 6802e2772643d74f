-- The lowest, mean and highest reading of some metrics, in buckets of elapsed time.
-- A row belongs to the bucket in which its middle lies. A first row stands for no time, but is a reading.
WITH placed AS (
    SELECT s.*, t.track, t.origin_us, t.step_us, t.buckets, greatest(s.to_us - s.from_us, 1)::DOUBLE AS weight_us
    FROM internal.owned s
    JOIN internal.tracks t USING (share)
)
SELECT
    track,
    least(greatest((((from_us + to_us) >> 1) - origin_us) // step_us, 0), buckets - 1),
    min(from_us - origin_us) / 1e6,
    max(to_us - origin_us) / 1e6,
    sum(weight_us) / 1e6,
    {{- range .}}
    min({{.}}), weighted_mean({{.}}, weight_us), max({{.}}),
    {{- end}}
FROM placed
GROUP BY 1, 2
