-- What each track used in each bucket. A cell is spread over the time of its rows,
-- so a long row is not put at one moment.
WITH timed AS (
    SELECT
        c.*, t.step_us, t.buckets,
        least(greatest(c.first_us, t.held_from_us), t.held_to_us - 1) - t.origin_us AS from_us,
        greatest(least(c.last_us, t.held_to_us) - t.origin_us, from_us + 1) AS to_us
    FROM internal.cells c
    JOIN internal.tracks t USING (share)
    WHERE c.sum_us > 0
),
spread AS (
    SELECT *, (least(to_us, (b + 1) * step_us) - greatest(from_us, b * step_us)) / (to_us - from_us) AS part
    FROM (SELECT *, unnest(range(from_us // step_us, (to_us - 1) // step_us + 1)) AS b FROM timed)
)
SELECT
    track,
    least(greatest(b, 0), buckets - 1),
    internal.exact_sum(part * sum_us / 1e6),
    internal.exact_sum(part * sum_util_us / 1e6),
    internal.exact_sum(part * sum_util / 1e9),
    internal.exact_sum(CASE WHEN sum_energy_us > 0 THEN part * sum_energy / 1e9 END)
FROM spread
GROUP BY 1, 2
