SELECT p.* EXCLUDE (middle_us, mark), w.work
FROM read_parquet({{literal .}}, hive_partitioning = false) p
LEFT JOIN internal.row_work w USING (recording_id, seq, uuid, collected_at)
ORDER BY collected_at, recording_id, seq, "index", uuid
