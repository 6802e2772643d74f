-- What each recording's processes used of the host. These columns repeat on each GPU's row.
SELECT
    recording_id,
    weighted_mean(job_cpu_pct, duration_s),
    max(job_rss_mib),
    weighted_mean(job_read_mbps, duration_s),
    weighted_mean(job_write_mbps, duration_s)
FROM samples
GROUP BY recording_id
