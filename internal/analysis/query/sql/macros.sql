-- The definitions that every figure rests on. Those outside the schema internal are for users too.
SET temp_directory = {{literal .}};
SET TimeZone = 'UTC';
SET enable_external_file_cache = false;
CREATE SCHEMA internal;

-- The time for which a value is known.
CREATE MACRO internal.known_time(value, duration) AS
sum(CASE WHEN value IS NOT NULL THEN duration END);

-- A mean from its two sums: of value × time, and of that time.
CREATE MACRO internal.mean_of(weighted, duration) AS
weighted / nullif(duration, 0);

-- A mean over the time for which a value is known.
CREATE MACRO weighted_mean(value, seconds) AS
internal.mean_of(sum(value * seconds), internal.known_time(value, seconds));

-- How busy a GPU is, as the findings see it: utilization, or SM activity on a MIG slice,
-- or a video engine's use where that is higher.
CREATE MACRO activity_pct(gpu_util_pct, sm_active_pct, encoder_util_pct, decoder_util_pct) AS
CASE
    WHEN decoder_util_pct > 0 OR encoder_util_pct > 0 THEN
        CASE WHEN coalesce(gpu_util_pct, sm_active_pct) IS NOT NULL
            THEN greatest(coalesce(gpu_util_pct, sm_active_pct), encoder_util_pct, decoder_util_pct)
        END
    ELSE coalesce(gpu_util_pct, sm_active_pct)
END;

-- Sums of whole billionths are exact, so neither threads nor the layout of files move a figure's last digit.
CREATE MACRO internal.billionths(value) AS try_cast(value * 1e9 AS BIGINT);
CREATE MACRO internal.exact_sum(value) AS sum(internal.billionths(value))::DOUBLE / 1e9;
