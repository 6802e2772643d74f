-- The kernels stream, with each row's run, attempt and rank.
CREATE OR REPLACE VIEW internal.kernel_rows AS
SELECT k.*, r.run, r.attempt, coalesce(k.worker_rank, r.task_rank) AS "rank", nullif(r.node, '') AS node,
    k.collected_at + to_microseconds(r.shift_us - round(k.duration_s * 1e6)::BIGINT) AS started_at
FROM internal.kernels k
JOIN internal.kernel_recordings r USING (recording_id);

-- Sums are of decimals, so that they do not depend on the order of the rows.
CREATE OR REPLACE MACRO internal.exact_sum(seconds) AS coalesce(sum(seconds::DECIMAL(18, 9)), 0)::DOUBLE;
