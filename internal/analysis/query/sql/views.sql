-- files has the stored rows. recordings, shares and windows come from package runs.
CREATE OR REPLACE VIEW internal.files AS {{template "read_parquet.sql" .}};

-- Every row as it was recorded. Only run_id can differ, since a reused id is split into several runs,
-- and a run_name that was stored with a secret in it.
CREATE OR REPLACE VIEW samples AS
SELECT f.* REPLACE (r.run_id AS run_id, r.run_name AS run_name)
FROM internal.files f
JOIN internal.recordings r USING (recording_id);

-- The rows that count. One is clipped where another recording hands over, so totals stay plain sums,
-- and a shared card's power and energy are on one slice only.
CREATE OR REPLACE VIEW internal.owned AS
WITH windows AS (
    SELECT w.*, s.uuid, s.measured_s = 0 AS lone_poll, r.recording_id, r.run_id, r.run_name
    FROM internal.windows w
    JOIN internal.shares s USING (share)
    JOIN internal.recordings r USING (recording)
),
timed AS (
    SELECT *, epoch_us(collected_at) AS end_us, (duration_s * 1e6)::BIGINT AS length_us FROM internal.files
),
clipped AS (
    SELECT
        f.* REPLACE (w.run_id AS run_id, w.run_name AS run_name),
        w.share,
        w.owns_card,
        w.lone_poll,
        CASE WHEN f.end_us - f.length_us < w.from_us THEN w.from_us ELSE f.end_us - f.length_us END AS from_us,
        CASE WHEN f.end_us > w.to_us THEN w.to_us ELSE f.end_us END AS to_us
    FROM timed f
    JOIN windows w ON w.recording_id = f.recording_id AND w.uuid = f.uuid
)
SELECT * REPLACE (
    CASE WHEN owns_card THEN power_w END AS power_w,
    CASE WHEN owns_card THEN energy_method END AS energy_method,
    CASE
        WHEN NOT owns_card THEN NULL
        WHEN to_us - from_us = length_us THEN energy_j
        ELSE energy_j * (to_us - from_us) / length_us
    END AS energy_j
)
FROM clipped
WHERE to_us > from_us OR (to_us = from_us AND length_us = 0);

-- Each GPU once.
CREATE OR REPLACE VIEW gpu_samples AS
SELECT * EXCLUDE (end_us, length_us, share, owns_card, lone_poll, from_us, to_us) REPLACE (
    make_timestamptz(to_us) AS collected_at,
    (to_us - from_us) / 1e6 AS duration_s
)
FROM internal.owned;
