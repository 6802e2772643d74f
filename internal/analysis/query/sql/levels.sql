-- Figures for the parts of each run, at the levels that are asked for.
WITH scanned AS (
    SELECT share, phase, sum(COLUMNS('^sum_')), max(COLUMNS('^max_')) FROM internal.cells GROUP BY share, phase
),
-- A footer's sums, in the units of a cell.
footers AS (
    SELECT
        share,
        samples AS sum_samples,
        round(measured_s * 1e6) AS sum_us,
        round(util_s * 1e6) AS sum_util_us,
        try_cast(util_pct_s * 1e9 AS HUGEINT) AS sum_util,
        try_cast(energy_j * 1e6 AS HUGEINT) * 1000 AS sum_energy,
        CASE WHEN energy_j IS NOT NULL THEN sum_us END AS sum_energy_us,
        mem_used_peak_mib AS max_mem_used
    FROM internal.shares
),
sums AS (
    SELECT c.*, s.uuid, s.counting, r.run, r.attempt, r.recording_id,
        CASE WHEN c.from_footer THEN s.counting = 'footer' ELSE true END AS counts
    FROM (SELECT *, false AS from_footer FROM scanned UNION ALL BY NAME SELECT *, true AS from_footer FROM footers) c
    JOIN internal.shares s USING (share)
    JOIN internal.recordings r USING (recording)
),
parts AS (
    {{- range $i, $level := .}}
    {{if $i}}UNION ALL {{end -}}
    SELECT '{{$level}}' AS level,
    {{- if eq $level "run"}} '' AS name, * FROM sums WHERE counts
    {{- else if eq $level "attempt"}} attempt::VARCHAR AS name, * FROM sums WHERE counts
    {{- else if eq $level "gpu"}} uuid AS name, * FROM sums WHERE counts
    {{- else if eq $level "recording"}} recording_id AS name, * FROM sums WHERE counts
    {{- else if eq $level "phase"}} phase AS name, * FROM sums WHERE NOT from_footer
    {{- else if eq $level "seen"}} recording_id AS name, * FROM sums WHERE from_footer AND counting != 'ignored'
    {{- else if eq $level "ignored"}} uuid AS name, * FROM sums WHERE from_footer AND counting = 'ignored'
    {{- end}}
    {{- end}}
)
SELECT run, level, name, {{template "figures.sql"}}
FROM parts
GROUP BY run, level, name
