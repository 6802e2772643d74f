-- Divides rows by run and time into pages, whose names sort in that order. The settings bound what waits to be written.
-- A row belongs to the phase in which its middle lies, as in cells.sql.
SET partitioned_write_flush_threshold = 32768;
SET partitioned_write_max_open_files = 16;
SET threads = 1;
COPY (
    WITH placed AS (
        SELECT
            v.*, r.schedule,
            ((2 * epoch_us(v.collected_at) - (v.duration_s * 1e6)::BIGINT) >> 1) + r.shift_us AS middle_us,
            format('{:09d}-{:020d}', r.run, epoch_us(v.collected_at) // r.page_us) AS page
        FROM {{.View}} v
        JOIN internal.export_recordings r USING (recording_id)
    ),
    slotted AS (
        SELECT v.*, least((v.middle_us - s.first_us) // s.slot_us, s.last_slot) AS slot
        FROM placed v
        LEFT JOIN internal.export_slots s USING (schedule)
    )
    SELECT v.* EXCLUDE (schedule, slot), nullif(p.phase, '') AS phase, p.mark
    FROM slotted v
    LEFT JOIN internal.export_phases p ON p.schedule = v.schedule AND p.slot = v.slot
        AND v.middle_us >= p.from_us AND v.middle_us < coalesce(p.to_us, 9223372036854775807)
)
TO {{literal .Dir}} (FORMAT parquet, COMPRESSION lz4_raw, ROW_GROUP_SIZE 4096, PARTITION_BY (page))
