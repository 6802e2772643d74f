-- The totals of `gpureport fleet`, from the views usage and runs over a compacted store's summaries.
-- :group_by names a column of `charged`, and :since_us and :until_us are the period in Unix microseconds.
WITH clipped AS (
    SELECT *,
        greatest(unix_micros(started_at), :since_us) AS from_us,
        least(unix_micros(ended_at), :until_us) AS to_us,
        unix_micros(ended_at) - unix_micros(started_at) AS length_us
    FROM usage
    WHERE unix_micros(ended_at) > :since_us AND unix_micros(started_at) < :until_us AND ended_at > started_at
),
-- Runs that hold one GPU divide its time, and runs that read one card's energy divide that.
tenancies AS (
    SELECT kind, if(kind = 'held', uuid, card_uuid) AS device, from_us, to_us, 1 AS tenants FROM clipped
    UNION ALL
    SELECT 'powered', card_uuid, from_us, to_us, 0 FROM clipped WHERE kind = 'held'
),
changes AS (
    SELECT kind, device, at_us, sum(arrivals) AS arrivals
    FROM tenancies
        LATERAL VIEW inline(array(struct(from_us AS t, tenants AS n), struct(to_us AS t, -tenants AS n)))
        edges AS at_us, arrivals
    GROUP BY kind, device, at_us
),
steps AS (
    SELECT kind, device, at_us,
        (at_us - coalesce(lag(at_us) OVER in_time, at_us))
            / greatest(1, (sum(arrivals) OVER in_time) - arrivals) AS step_us
    FROM changes
    WINDOW in_time AS (PARTITION BY kind, device ORDER BY at_us)
),
-- A device's clock runs at 1/N while it has N tenants, so a stretch's share is the difference of two readings.
clocks AS (
    SELECT kind, device, at_us, sum(step_us) OVER (PARTITION BY kind, device ORDER BY at_us) AS clock_us FROM steps
),
charged AS (
    SELECT s.user, s.run_id, s.node, s.name AS card, r.account, r.partition, r.namespace, r.orchestrator, r.cluster,
        s.measured_gpu_seconds, s.util_s, s.util_pct_s, s.lost_gpu_seconds, s.energy_j, s.length_us,
        (h2.clock_us - h1.clock_us) / s.length_us AS share,
        (p2.clock_us - p1.clock_us) / s.length_us AS energy_share
    FROM clipped s
    JOIN runs r ON r.user = s.user AND r.run_id = s.run_id
    JOIN clocks h1 ON h1.kind = 'held' AND h1.device = s.uuid AND h1.at_us = s.from_us
    JOIN clocks h2 ON h2.kind = 'held' AND h2.device = s.uuid AND h2.at_us = s.to_us
    JOIN clocks p1 ON p1.kind = 'powered' AND p1.device = s.card_uuid AND p1.at_us = s.from_us
    JOIN clocks p2 ON p2.kind = 'powered' AND p2.device = s.card_uuid AND p2.at_us = s.to_us
    WHERE s.kind = 'held'
)
SELECT grouping(key) = 1 AS is_total, key,
    count(DISTINCT `user`, run_id) AS run_count,
    sum(share * length_us) / 1e6 AS gpu_seconds,
    sum(share * measured_gpu_seconds) AS measured_gpu_seconds,
    try_divide(sum(share * util_pct_s), sum(share * util_s)) AS gpu_util_pct,
    sum(share * lost_gpu_seconds) AS lost_gpu_seconds,
    sum(energy_share * energy_j) AS energy_j
FROM (SELECT *, IDENTIFIER(:group_by) AS key FROM charged)
GROUP BY ROLLUP (key)
ORDER BY lost_gpu_seconds DESC, gpu_seconds DESC
