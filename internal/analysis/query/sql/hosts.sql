-- What each recording's processes used of the host, and the mean of that over a run's recordings.
-- Rows that repeat a reading weigh alike, so GPU rows are not first grouped by tick.
WITH readings AS (
    FROM internal.host_parts UNION ALL BY NAME FROM internal.host_in_samples
),
sums AS (
    SELECT
        recording_id,
        internal.mean_of(internal.exact_sum(job_cpu_pct * duration_s),
            internal.known_time(job_cpu_pct, us) / 1e6) AS cpu,
        max(job_rss_mib) AS rss,
        internal.mean_of(internal.exact_sum(job_read_mbps * duration_s),
            internal.known_time(job_read_mbps, us) / 1e6) AS read,
        internal.mean_of(internal.exact_sum(job_write_mbps * duration_s),
            internal.known_time(job_write_mbps, us) / 1e6) AS written
    FROM (SELECT *, (duration_s * 1e6)::BIGINT AS us FROM readings)
    GROUP BY recording_id
)
SELECT
    run,
    CASE WHEN recording_id IS NULL THEN 'run' ELSE 'recording' END AS level,
    coalesce(recording_id, '') AS name,
    avg(cpu ORDER BY recording) AS job_cpu_pct,
    max(rss) AS job_rss_peak_mib,
    avg(read ORDER BY recording) AS job_read_mbps,
    avg(written ORDER BY recording) AS job_write_mbps
FROM sums
JOIN internal.recordings USING (recording_id)
GROUP BY GROUPING SETS ((run), (run, recording_id))
