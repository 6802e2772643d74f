-- The host rows of the recordings in internal.host_tracks, as the signals of series.HostSignals.
-- A row belongs to the bucket in which its middle lies. A first row stands for no time, but is a reading.
SELECT
    recording,
    greatest(duration_s * 1e6, 1) AS weight_us,
    least(greatest((epoch_us(collected_at) - (duration_s * 5e5)::BIGINT - origin_us) // step_us, 0), buckets - 1) AS bucket,
    coalesce(job_cpu_pct, cgroup_cpu_pct) / 100 AS cpu,
    cpu_wait_pct / 100 AS cpu_wait,
    busiest_thread_pct / 100 AS busiest,
    cpu_throttled_pct / 100 AS throttled,
    io_wait_pct / 100 AS io_wait,
    job_read_mbps AS read,
    job_write_mbps AS written,
    cgroup_mem_mib AS cgroup_mem,
    coalesce(job_mem_mib, job_rss_mib) AS rss,
    fabric_rx_mbps + fabric_tx_mbps AS fabric,
    fabric_errors::DOUBLE AS link_errors,
    fabric_link_downs::DOUBLE AS link_downs
FROM internal.host_parts
JOIN internal.host_tracks USING (recording_id)
