-- Files keep one amount of work for each rank and phase. It goes on the rank's last row before the phase's end or,
-- failing that, on another row of the run. So each amount is on exactly one row.
CREATE OR REPLACE TABLE internal.row_work AS
WITH last_rows AS MATERIALIZED (
    SELECT r.run, l.*
    FROM (
        SELECT
            recording_id,
            max(middle_us) AS middle_us,
            arg_max({recording_id: recording_id, seq: seq, uuid: uuid, collected_at: collected_at},
                (middle_us, seq, uuid)) AS target
        FROM read_parquet({{literal .}}, hive_partitioning = false)
        GROUP BY recording_id, mark
    ) l
    JOIN internal.export_recordings r USING (recording_id)
),
of_run AS (
    SELECT run, middle_us, max(target) AS target FROM last_rows GROUP BY ALL
),
first_of_run AS (
    SELECT run, arg_min(target, middle_us) AS target FROM of_run GROUP BY run
),
placed AS (
    SELECT w.work, coalesce(own.target, other.target, f.target) AS target
    FROM internal.export_work w
    ASOF LEFT JOIN last_rows own ON own.recording_id = w.recording_id AND own.middle_us < w.to_us
    ASOF LEFT JOIN of_run other ON other.run = w.run AND other.middle_us < w.to_us
    JOIN first_of_run f ON f.run = w.run
)
SELECT target.*, sum(work) AS work FROM placed GROUP BY target
