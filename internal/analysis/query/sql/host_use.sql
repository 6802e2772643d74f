-- The first run's use of cores and memory against what it was given. Recordings on a node that share a pool count it once.
WITH sums AS (
    FROM internal.host_sums JOIN internal.host_places USING (recording_id)
),
cpu_pools AS (
    SELECT
        attempt,
        max(cpus_allocated) AS cores,
        (max(cpu_to_us) - min(cpu_from_us)) / 1e6 AS tree_s,
        coalesce(tree_s, max(seconds)) AS pool_s,
        -- A cgroup has the steps that were not wrapped too.
        coalesce(
            internal.mean_of(sum(cgroup_cpu_pct_s ORDER BY recording_id), sum(cgroup_cpu_s ORDER BY recording_id)) * pool_s,
            sum(cpu_pct_s ORDER BY recording_id)) AS used_pct_s
    FROM sums
    WHERE cpus_allocated > 0
    GROUP BY attempt, node, cpu_pool
),
-- Without a cgroup, a step's memory is the sum of its ranks' peaks, and steps are taken to follow one another.
rank_memory AS (
    SELECT attempt, node, mem_pool, step_id, max(job_mem) AS job_mem, max(cgroup_mem) AS cgroup_mem, min(mem_limit_mib) AS mem_limit
    FROM sums
    GROUP BY attempt, node, mem_pool, step_id, task_rank
),
step_memory AS (
    SELECT attempt, node, mem_pool, coalesce(max(cgroup_mem), sum(job_mem)) AS peak, min(mem_limit) AS mem_limit
    FROM rank_memory
    GROUP BY attempt, node, mem_pool, step_id
),
fullest AS (
    FROM step_memory ORDER BY peak / mem_limit DESC NULLS LAST, peak DESC NULLS LAST, mem_limit LIMIT 1
)
SELECT
    (SELECT max(cores) FROM (SELECT internal.exact_sum(cores) AS cores FROM cpu_pools GROUP BY attempt)) AS cpus_allocated,
    (
        SELECT sum(used_pct_s ORDER BY used_pct_s) / nullif(sum(cores * pool_s ORDER BY cores * pool_s), 0)
        FROM cpu_pools WHERE used_pct_s IS NOT NULL
    ) AS cpu_efficiency_pct,
    (SELECT mem_limit FROM fullest) AS mem_limit_mib,
    (SELECT peak FROM fullest) AS mem_peak_mib
