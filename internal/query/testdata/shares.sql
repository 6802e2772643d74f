-- Figures for each recording's share of each GPU, in a form that adds up.
SELECT
    recording_id,
    uuid,
    count(*),
    sum(duration_s),
    coalesce(sum(duration_s) FILTER (gpu_util_pct IS NOT NULL), 0),
    coalesce(sum(gpu_util_pct * duration_s), 0),
    sum(energy_j) FILTER (duration_s > 0),
    max(mem_used_mib),
    coalesce(sum(duration_s) FILTER (power_w IS NOT NULL), 0),
    coalesce(sum(power_w * duration_s), 0),
    coalesce(sum(duration_s) FILTER (sm_active_pct IS NOT NULL), 0),
    coalesce(sum(sm_active_pct * duration_s), 0),
    coalesce(sum(duration_s) FILTER (tensor_active_pct IS NOT NULL), 0),
    coalesce(sum(tensor_active_pct * duration_s), 0),
    max(mem_total_mib),
    max(job_mem_used_mib),
    max(temp_c),
    max(power_w),
    max(power_limit_w),
    coalesce(bool_or(energy_method = 'counter' AND duration_s > 0), false),
    coalesce(bool_or(energy_method = 'integrated' AND duration_s > 0), false),
    coalesce(sum(duration_s) FILTER (energy_j IS NOT NULL), 0),
    avg(gpu_util_pct),
    avg(power_w)
FROM gpu_samples
GROUP BY recording_id, uuid
