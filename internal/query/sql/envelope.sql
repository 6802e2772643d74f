-- The lowest, mean and highest reading in buckets of elapsed time, in the order of EnvelopeMetrics.
-- A row belongs to the bucket in which its middle lies. A first row stands for no time, but is a reading.
-- The means do without weighted_mean, whose FILTER is slow over many groups.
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
    min(gpu_util_pct), sum(gpu_util_pct * weight) / sum(CASE WHEN gpu_util_pct IS NOT NULL THEN weight END), max(gpu_util_pct),
    min(sm_active_pct), sum(sm_active_pct * weight) / sum(CASE WHEN sm_active_pct IS NOT NULL THEN weight END), max(sm_active_pct),
    min(power_w), sum(power_w * weight) / sum(CASE WHEN power_w IS NOT NULL THEN weight END), max(power_w),
    min(mem_used_mib), sum(mem_used_mib * weight) / sum(CASE WHEN mem_used_mib IS NOT NULL THEN weight END), max(mem_used_mib),
    min(temp_c), sum(temp_c * weight) / sum(CASE WHEN temp_c IS NOT NULL THEN weight END), max(temp_c),
    min(sm_clock_mhz), sum(sm_clock_mhz * weight) / sum(CASE WHEN sm_clock_mhz IS NOT NULL THEN weight END), max(sm_clock_mhz),
    min(nvlink_tx_mbps), sum(nvlink_tx_mbps * weight) / sum(CASE WHEN nvlink_tx_mbps IS NOT NULL THEN weight END), max(nvlink_tx_mbps),
    min(pcie_rx_kbps), sum(pcie_rx_kbps * weight) / sum(CASE WHEN pcie_rx_kbps IS NOT NULL THEN weight END), max(pcie_rx_kbps),
    min(job_cpu_pct), sum(job_cpu_pct * weight) / sum(CASE WHEN job_cpu_pct IS NOT NULL THEN weight END), max(job_cpu_pct),
    min(job_read_mbps), sum(job_read_mbps * weight) / sum(CASE WHEN job_read_mbps IS NOT NULL THEN weight END), max(job_read_mbps)
FROM placed
GROUP BY track, bucket
