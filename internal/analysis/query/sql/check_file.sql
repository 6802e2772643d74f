-- Reads every value of a file. It counts the rows, and those that can be placed.
SELECT
    count(*),
    count(*) FILTER (collected_at IS NOT NULL AND duration_s BETWEEN 0 AND 1e9 AND recording_id IS NOT NULL
        AND uuid IN (SELECT uuid FROM internal.shares)),
    coalesce(max(hash(*COLUMNS(*))), 0)::VARCHAR
FROM ({{template "read_parquet.sql" .}})
