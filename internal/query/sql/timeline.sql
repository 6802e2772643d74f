-- Each GPU's utilization in buckets of $1 microseconds of the run's elapsed time. MIG slices have only SM activity.
SELECT
    s.uuid,
    ((epoch_us(s.collected_at) - s.duration_s * 5e5 + r.elapsed_shift_us)::BIGINT // $1::BIGINT) AS bucket,
    weighted_mean(coalesce(s.gpu_util_pct, s.sm_active_pct), s.duration_s) AS mean
FROM gpu_samples s
JOIN internal.recordings r ON r.recording_id = s.recording_id
GROUP BY s.uuid, bucket
HAVING mean IS NOT NULL
