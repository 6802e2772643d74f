-- The one scan of a report: sums for each share, bucket and phase, from which all figures and series come.
-- A row belongs to the bucket and the phase in which its middle lies. Columns add up as their names say.
CREATE OR REPLACE TABLE {{.Table}} AS
WITH placed AS (
    SELECT
        s.*,
        t.track, t.schedule, t.shift_us, t.origin_us, t.step_us, t.buckets,
        (s.from_us + s.to_us) >> 1 AS middle_us,
        (s.to_us - s.from_us)::DOUBLE AS us,
        -- A lone poll stands for no time, but is all there is to show.
        CASE WHEN s.lone_poll THEN 1 ELSE us END AS weight_us,
        activity_pct(gpu_util_pct, sm_active_pct, encoder_util_pct, decoder_util_pct) AS activity
    FROM internal.owned s
    JOIN internal.tracks t USING (share)
    {{with .Between -}}
    WHERE s.collected_at BETWEEN make_timestamptz({{printf "%d" .From}}) AND make_timestamptz({{printf "%d" .To}})
        AND middle_us >= t.origin_us AND middle_us < t.origin_us + t.step_us * t.buckets
    {{- end}}
),
signals AS (
    SELECT *, {{template "signals.sql" .Thresholds}} FROM placed
)
SELECT
    share,
    track,
    {{if .Signals}}(middle_us - origin_us) // step_us{{else}}0::BIGINT{{end}} AS bucket,
    {{if .Phases}}coalesce(p.phase, ''){{else}}''{{end}} AS phase,
    sum(us) AS sum_us,
{{- if .Figures}}
    count(*) AS sum_samples,
    sum(internal.billionths(energy_j)) AS sum_energy,
    internal.known_time(energy_j, us) AS sum_energy_us,
    sum(internal.billionths(gpu_util_pct * weight_us * 1e-6)) AS sum_util,
    internal.known_time(gpu_util_pct, weight_us) AS sum_util_us,
    sum(internal.billionths(power_w * weight_us * 1e-6)) AS sum_power,
    internal.known_time(power_w, weight_us) AS sum_power_us,
    sum(internal.billionths(sm_active_pct * weight_us * 1e-6)) AS sum_sm,
    internal.known_time(sm_active_pct, weight_us) AS sum_sm_us,
    sum(internal.billionths(tensor_active_pct * weight_us * 1e-6)) AS sum_tensor,
    internal.known_time(tensor_active_pct, weight_us) AS sum_tensor_us,
    max(mem_used_mib) AS max_mem_used,
    max(mem_total_mib) AS max_mem_total,
    max(job_mem_used_mib) AS max_job_mem,
    max(temp_c) AS max_temp,
    max(power_w) AS max_power,
    max(power_limit_w) AS max_power_limit,
    max(energy_method = 'counter' AND us > 0) AS max_from_counter,
    max(energy_method = 'integrated' AND us > 0) AS max_integrated,
{{- end}}
{{- if .Signals}}
    min(s.from_us) AS first_us,
    max(s.to_us) AS last_us,
    {{- range .AllSignals}}
    {{if .IsPeak -}}
    max(signal_{{.Name}}) AS signal_{{.Name}},
    {{- else if .IsSum -}}
    sum(signal_{{.Name}}) AS signal_{{.Name}},
    {{- else -}}
    sum(signal_{{.Name}} * us) AS signal_{{.Name}},
    internal.known_time(signal_{{.Name}}, us) AS signal_{{.Name}}_us,
    {{- end}}
    {{- end}}
{{- end}}
FROM signals s
{{if .Phases -}}
LEFT JOIN internal.phases p ON p.schedule = s.schedule AND p.slot = (s.middle_us + s.shift_us) // {{.PhaseSlot}}
    AND s.middle_us + s.shift_us >= p.from_us AND s.middle_us + s.shift_us < p.to_us
{{- end}}
GROUP BY 1, 2, 3, 4
