-- Each stretch of usage, cut at the bins of the period.
CREATE OR REPLACE TABLE internal.parts AS
WITH stretches AS (
    SELECT *, epoch_us(started_at) AS began_us, epoch_us(ended_at) AS ended_us FROM internal.listed_usage
)
SELECT
    s.* EXCLUDE ("user", run_id, started_at, ended_at, began_us, ended_us),
    b.bin,
    s.ended_us - s.began_us AS stretch_us,
    greatest(s.began_us, b.from_us) AS from_us,
    least(s.ended_us, b.to_us) AS to_us
FROM stretches s
JOIN internal.bins b ON s.began_us < b.to_us AND s.ended_us > b.from_us
WHERE s.ended_us > s.began_us;

-- How many runs held each GPU, and read each card's energy, over time.
CREATE OR REPLACE TABLE internal.tenancy AS
WITH devices AS (
    SELECT kind, coalesce(uuid, card_uuid) AS device, bin, from_us, to_us FROM internal.parts
),
changes AS (
    SELECT kind, device, bin, at_us, sum(arrivals)::BIGINT AS arrivals
    FROM (
        SELECT *, from_us AS at_us, 1 AS arrivals FROM devices
        UNION ALL
        SELECT *, to_us, -1 FROM devices
    )
    GROUP BY ALL
    HAVING sum(arrivals) != 0
)
SELECT kind, device, bin, at_us AS from_us, lead(at_us) OVER in_time AS to_us, sum(arrivals) OVER in_time AS tenants
FROM changes
WINDOW in_time AS (PARTITION BY kind, device, bin ORDER BY at_us ROWS UNBOUNDED PRECEDING)
QUALIFY tenants > 1 OR kind = 'powered' AND tenants > 0;
