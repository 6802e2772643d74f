-- What each recording's processes used of the host, and the mean of that over a run's recordings.
SELECT
    run,
    CASE WHEN recording_id IS NULL THEN 'run' ELSE 'recording' END AS level,
    coalesce(recording_id, '') AS name,
    avg(internal.mean_of(cpu_pct_s, cpu_s) ORDER BY recording) AS job_cpu_pct,
    max(rss) AS job_rss_peak_mib,
    avg(read ORDER BY recording) AS job_read_mbps,
    avg(written ORDER BY recording) AS job_write_mbps
FROM internal.host_sums
JOIN internal.recordings USING (recording_id)
GROUP BY GROUPING SETS ((run), (run, recording_id))
