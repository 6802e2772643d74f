-- What a recording would have seen of its GPUs, had it not left them to other ranks: the rows that count, in its time.
WITH timed AS (
    SELECT
        v.run, v.recording_id, o.gpu_util_pct, o.mem_used_mib, o.energy_j,
        o.to_us - o.from_us AS whole_us,
        least(o.to_us + t.shift_us, v.to_us) - greatest(o.from_us + t.shift_us, v.from_us) AS us
    FROM internal.owned o
    JOIN internal.tracks t USING (share)
    JOIN internal.recordings r USING (recording_id)
    JOIN internal.viewers v ON v.run = r.run AND v.uuid = o.uuid
)
SELECT
    run,
    'seen' AS level,
    recording_id AS name,
    internal.mean_of(internal.exact_sum(gpu_util_pct * us / 1e6), internal.known_time(gpu_util_pct, us) / 1e6)
        AS gpu_util_pct,
    sum(us) / 1e6 AS measured_gpu_seconds,
    internal.known_time(energy_j, us) / 1e6 AS energy_s,
    max(mem_used_mib) AS mem_used_peak_mib,
    internal.exact_sum(energy_j * us / nullif(whole_us, 0)) AS energy_j
FROM timed
WHERE us >= 0
GROUP BY run, recording_id
