-- Figures for each phase. A row belongs to the phase in which its middle lies.
WITH middles AS (
    SELECT *, epoch_us(collected_at) - (duration_s * 5e5)::BIGINT AS middle_us FROM gpu_samples
)
SELECT
    p.name,
    sum(s.duration_s),
    weighted_mean(s.gpu_util_pct, s.duration_s),
    weighted_mean(s.sm_active_pct, s.duration_s),
    weighted_mean(s.power_w, s.duration_s),
    sum(s.energy_j)
FROM middles s
ASOF JOIN internal.phases p ON p.recording_id = s.recording_id AND s.middle_us >= p.from_us
GROUP BY p.name
