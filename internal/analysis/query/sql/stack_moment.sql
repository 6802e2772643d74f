-- Each process's last stack in a span of the run's timeline. A recording gives its last capture there or, with none,
-- its last round of samples.
WITH timed AS (
    SELECT *, epoch_us(collected_at) + shift_us AS at_us
    FROM internal.stacks
    JOIN internal.stack_clocks USING (recording_id)
    WHERE at_us BETWEEN {{.From}} AND {{.To}}
),
latest AS (
    SELECT
        recording_id,
        max(at_us) FILTER (reason <> 'sample') AS captured_us,
        list_last(max(at_us, 256)[:least(count(DISTINCT pid), 256)]) AS round_us
    FROM timed
    GROUP BY recording_id
)
SELECT
    recording_id, make_timestamptz(at_us) AS captured_at, reason, waited_s, pid, parent_pid, process, role,
    worker_rank, state, wait_channel, python, "function", location, frames, thread_states, thread_frames, problem
FROM timed
JOIN latest USING (recording_id)
WHERE (at_us = captured_us OR captured_us IS NULL AND at_us >= round_us){{if .WorkersOnly}} AND role = 'worker'{{end}}
QUALIFY row_number() OVER (PARTITION BY recording_id, pid ORDER BY at_us DESC) = 1
ORDER BY recording_id, pid
