-- The lowest, mean and highest reading in buckets of elapsed time, in the order of EnvelopeMetrics.
-- A row belongs to the bucket in which its middle lies. A first row stands for no time, but is a reading.
WITH placed AS (
    SELECT
        s.*,
        t.track,
        (epoch_us(s.collected_at) - t.origin_us) / 1e6 AS to_s,
        greatest(s.duration_s, 1e-6) AS weight
    FROM gpu_samples s
    JOIN internal.envelope_tracks t ON t.recording_id = s.recording_id AND t.uuid = s.uuid
)
SELECT
    track,
    least(greatest(floor((to_s - duration_s / 2) / $1::DOUBLE), 0), $2::BIGINT - 1)::BIGINT AS bucket,
    min(to_s - duration_s),
    max(to_s),
    sum(weight),
    min(gpu_util_pct), weighted_mean(gpu_util_pct, weight), max(gpu_util_pct),
    min(sm_active_pct), weighted_mean(sm_active_pct, weight), max(sm_active_pct),
    min(power_w), weighted_mean(power_w, weight), max(power_w),
    min(mem_used_mib), weighted_mean(mem_used_mib, weight), max(mem_used_mib),
    min(temp_c), weighted_mean(temp_c, weight), max(temp_c),
    min(sm_clock_mhz), weighted_mean(sm_clock_mhz, weight), max(sm_clock_mhz),
    min(nvlink_tx_mbps), weighted_mean(nvlink_tx_mbps, weight), max(nvlink_tx_mbps),
    min(pcie_rx_kbps), weighted_mean(pcie_rx_kbps, weight), max(pcie_rx_kbps),
    min(job_cpu_pct), weighted_mean(job_cpu_pct, weight), max(job_cpu_pct),
    min(job_read_mbps), weighted_mean(job_read_mbps, weight), max(job_read_mbps)
FROM placed
GROUP BY track, bucket
