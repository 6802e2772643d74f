-- files has the stored rows; recordings and windows are worked out from the footers.

-- Every row as it was recorded. Only run_id can differ: a reused id is split into several runs.
CREATE VIEW samples AS
SELECT f.* REPLACE (r.run_id AS run_id)
FROM internal.files f
JOIN internal.recordings r ON r.recording_id = f.recording_id;

-- The rows that count, with the part of each that lies in its window.
CREATE VIEW internal.owned AS
SELECT
    s.*,
    w.owns_card,
    least(epoch_us(s.collected_at), w.to_us) AS to_us,
    greatest(epoch_us(s.collected_at) - round(s.duration_s * 1e6)::BIGINT, w.from_us) AS from_us
FROM samples s
JOIN internal.windows w ON w.recording_id = s.recording_id AND w.uuid = s.uuid
WHERE CASE
    WHEN s.duration_s = 0 THEN epoch_us(s.collected_at) BETWEEN w.from_us AND w.to_us
    ELSE least(epoch_us(s.collected_at), w.to_us)
        > greatest(epoch_us(s.collected_at) - round(s.duration_s * 1e6)::BIGINT, w.from_us)
END;

-- Each GPU once. A row is clipped where another recording hands over, so totals stay plain sums.
CREATE VIEW gpu_samples AS
SELECT * EXCLUDE (owns_card, from_us, to_us) REPLACE (
    make_timestamptz(to_us) AS collected_at,
    (to_us - from_us) / 1e6 AS duration_s,
    CASE WHEN owns_card THEN power_w END AS power_w,
    CASE WHEN owns_card THEN energy_method END AS energy_method,
    CASE
        WHEN NOT owns_card THEN NULL
        WHEN (to_us - from_us) / 1e6 >= duration_s - 1e-7 THEN energy_j
        ELSE energy_j * (to_us - from_us) / 1e6 / duration_s
    END AS energy_j
)
FROM internal.owned;

-- A mean over the time for which a value is known.
CREATE MACRO weighted_mean(value, seconds) AS
sum(value * seconds) / nullif(sum(seconds) FILTER (value IS NOT NULL), 0);
