-- Allocated GPU time with no readings. It goes job by job,
-- so time recorded elsewhere cannot make up for a job with none.
WITH ids AS (
    SELECT run, cluster, unnest([job_id, array_job_id || '_' || coalesce(array_task_id, '')]) AS id
    FROM internal.listed_runs
    WHERE orchestrator = 'slurm'
),
allocations AS (
    SELECT *, rowid AS allocation, CASE WHEN raw_id IN (SELECT id FROM ids) THEN raw_id ELSE leader_id END AS id
    FROM internal.allocations
),
stretches AS (
    SELECT run, measured_gpu_seconds, epoch_us(started_at) AS from_us, epoch_us(ended_at) AS to_us
    FROM internal.listed_usage
    WHERE kind = 'held' AND ended_at > started_at
),
measured AS (
    SELECT
        a.allocation,
        internal.exact_sum(s.measured_gpu_seconds
            * ((least(a.to_us, s.to_us) - greatest(a.from_us, s.from_us)) / (s.to_us - s.from_us))) AS measured_s
    FROM allocations a
    JOIN ids ON ids.id = a.id AND (a.cluster = '' OR coalesce(ids.cluster, a.cluster) = a.cluster)
    JOIN stretches s ON s.run = ids.run AND s.from_us < a.to_us AND s.to_us > a.from_us
    GROUP BY a.allocation
),
jobs AS (
    SELECT
        sum(a.gpus::HUGEINT * (a.to_us - a.from_us)) AS allocated_us,
        sum(greatest(0, a.gpus::HUGEINT * (a.to_us - a.from_us) - (coalesce(m.measured_s, 0) * 1e6)::HUGEINT))
            AS unmeasured_us,
        coalesce(max(m.measured_s), 0) = 0 AS unrecorded
    FROM allocations a
    LEFT JOIN measured m USING (allocation)
    GROUP BY a.cluster, a.job
)
SELECT
    count(*) AS job_count,
    count(*) FILTER (unrecorded) AS unrecorded_job_count,
    sum(allocated_us)::DOUBLE / 1e6 AS allocated_gpu_seconds,
    sum(unmeasured_us)::DOUBLE / 1e6 AS unmeasured_gpu_seconds,
    100 * unmeasured_gpu_seconds / nullif(allocated_gpu_seconds, 0) AS unmeasured_pct
FROM jobs
