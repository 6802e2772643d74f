-- What each recording used of its host, and what it had at the end. The parameter says whether to read GPU rows too,
-- where there is no host stream. Rows that repeat a reading weigh alike, so those are not first grouped by tick.
CREATE OR REPLACE TABLE internal.host_sums AS
WITH readings AS (
    FROM internal.host_parts {{if .}}UNION ALL BY NAME FROM internal.host_in_samples{{end}}
)
SELECT
    recording_id,
    internal.exact_sum(job_cpu_pct * duration_s) AS cpu_pct_s,
    internal.known_time(job_cpu_pct, us) / 1e6 AS cpu_s,
    internal.exact_sum(cgroup_cpu_pct * duration_s) AS cgroup_cpu_pct_s,
    internal.known_time(cgroup_cpu_pct, us) / 1e6 AS cgroup_cpu_s,
    min(epoch_us(collected_at) - us) FILTER (job_cpu_pct IS NOT NULL) AS cpu_from_us,
    max(epoch_us(collected_at)) FILTER (job_cpu_pct IS NOT NULL) AS cpu_to_us,
    sum(us) / 1e6 AS seconds,
    max(job_rss_mib) AS rss,
    max(coalesce(job_mem_mib, job_rss_mib)) AS job_mem,
    max(cgroup_mem_mib) AS cgroup_mem,
    internal.mean_of(internal.exact_sum(job_read_mbps * duration_s), internal.known_time(job_read_mbps, us) / 1e6) AS read,
    internal.mean_of(internal.exact_sum(job_write_mbps * duration_s), internal.known_time(job_write_mbps, us) / 1e6) AS written,
    arg_max(cpus_allocated, seq) AS cpus_allocated,
    arg_max(cpu_pool, seq) AS cpu_pool,
    arg_max(cpus_usable, seq)::DOUBLE AS cpus_usable,
    arg_max(mem_limit_mib, seq) AS mem_limit_mib,
    arg_max(mem_pool, seq) AS mem_pool,
    max(node_mem_mib) AS node_mem_mib
FROM (SELECT *, (duration_s * 1e6)::BIGINT AS us FROM readings)
GROUP BY recording_id
