FROM read_parquet({{literal .}}, hive_partitioning = false)
ORDER BY collected_at, recording_id, seq, "index", uuid
