-- Signals in buckets of time, in the order of series.Signal. A row belongs to the bucket in which its middle lies.
-- This is the costliest query of a report, so it joins once, groups by integers and does not weight its means.
WITH clipped AS (
    SELECT
        f.*,
        t.track,
        t.origin_us,
        t.step_us,
        t.owns_card,
        least(epoch_us(f.collected_at), t.to_us) AS to_us,
        greatest(epoch_us(f.collected_at) - (f.duration_s * 1e6)::BIGINT, t.from_us) AS from_us,
        CASE WHEN coalesce(f.gpu_util_pct, f.sm_active_pct) IS NOT NULL
            THEN greatest(coalesce(f.gpu_util_pct, f.sm_active_pct), f.encoder_util_pct, f.decoder_util_pct)
        END AS util
    FROM internal.files f
    JOIN internal.tracks t ON t.recording_id = f.recording_id AND t.uuid = f.uuid
)
SELECT
    track,
    ((from_us + to_us) // 2 - origin_us) // step_us AS bucket,
    avg(util),
    avg((util < $1::DOUBLE)::DOUBLE),
    avg((util < $2::DOUBLE)::DOUBLE),
    avg(CASE WHEN owns_card THEN power_w END),
    avg(power_limit_w),
    avg(CASE WHEN sm_active_pct = 0 AND gpu_util_pct >= $2::DOUBLE THEN NULL ELSE sm_active_pct END),
    avg(tensor_active_pct),
    avg(greatest(pcie_tx_kbps, pcie_rx_kbps)),
    avg(coalesce(mem_util_pct, dram_active_pct)),
    avg(nvlink_tx_mbps),
    avg(sm_clock_mhz),
    avg(temp_c),
    avg((clock_event_mask & $3::BIGINT != 0)::DOUBLE),
    avg((clock_event_mask & $4::BIGINT != 0)::DOUBLE),
    avg((clock_event_mask & $5::BIGINT != 0)::DOUBLE),
    avg(job_cpu_pct),
    avg(job_read_mbps),
    avg(job_write_mbps),
    max(mem_used_mib),
    max(mem_total_mib),
    sum(CASE WHEN owns_card THEN energy_j * (to_us - from_us) / (duration_s * 1e6) END),
    sum(ecc_uncorrected::DOUBLE),
    sum(rows_remapped::DOUBLE),
    sum(xid_errors::DOUBLE)
FROM clipped
WHERE to_us > from_us
GROUP BY track, bucket
