-- Divides rows by time into pages, whose names sort as their times do. The settings bound what waits to be written.
SET partitioned_write_flush_threshold = 32768;
SET partitioned_write_max_open_files = 16;
SET threads = 1;
COPY (SELECT *, format('{:020d}', epoch_us(collected_at) // {{.LengthUS}}) AS page FROM {{.View}})
TO {{literal .Dir}} (FORMAT parquet, COMPRESSION lz4_raw, ROW_GROUP_SIZE 4096, PARTITION_BY (page))
