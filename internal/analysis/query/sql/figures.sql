-- The figures of some cells: a column for each field of Figures.
coalesce(sum(sum_samples), 0)::BIGINT AS samples,
coalesce(sum(sum_us), 0) / 1e6 AS measured_gpu_seconds,
coalesce(sum(sum_energy_us), 0) / 1e6 AS energy_s,
-- A first row's 0 J tells nothing by itself.
CASE WHEN sum(sum_energy_us) > 0 THEN sum(sum_energy)::DOUBLE / 1e9 END AS energy_j,
internal.mean_of(sum(sum_util)::DOUBLE, 1e3 * sum(sum_util_us)) AS gpu_util_pct,
internal.mean_of(sum(sum_power)::DOUBLE, 1e3 * sum(sum_power_us)) AS power_w,
internal.mean_of(sum(sum_sm)::DOUBLE, 1e3 * sum(sum_sm_us)) AS sm_active_pct,
internal.mean_of(sum(sum_tensor)::DOUBLE, 1e3 * sum(sum_tensor_us)) AS tensor_active_pct,
max(max_mem_used) AS mem_used_peak_mib,
max(max_mem_total) AS mem_total_mib,
max(max_job_mem) AS job_mem_used_peak_mib,
max(max_temp) AS temp_peak_c,
max(max_power) AS power_peak_w,
max(max_power_limit) AS power_limit_w,
CASE
    WHEN max(max_from_counter) AND max(max_integrated) THEN 'mixed'
    WHEN max(max_from_counter) THEN 'counter'
    WHEN max(max_integrated) THEN 'integrated'
END AS energy_method
