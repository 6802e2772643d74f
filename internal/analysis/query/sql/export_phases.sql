-- Each recording's phases, cut into slots of time that hold about one each. An equality on slots finds a row's phase
-- without the sort that an ASOF join takes.
CREATE OR REPLACE TABLE internal.export_slots AS
SELECT
    schedule,
    min(from_us) AS first_us,
    greatest((max(from_us) - first_us) // count(*), 1000) AS slot_us,
    (max(from_us) - first_us) // slot_us AS last_slot
FROM internal.export_marks
GROUP BY schedule;

CREATE OR REPLACE TABLE internal.export_phases AS
SELECT
    m.*,
    unnest(range(
        (m.from_us - s.first_us) // s.slot_us,
        coalesce((m.to_us - s.first_us) // s.slot_us, s.last_slot) + 1
    )) AS slot
FROM (SELECT *, lead(from_us) OVER (PARTITION BY schedule ORDER BY from_us, mark) AS to_us FROM internal.export_marks) m
JOIN internal.export_slots s USING (schedule)
