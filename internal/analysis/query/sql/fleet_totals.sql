-- What the picked runs held, lost and cost: in all, for each group and bin, and for the worst runs.
WITH held AS NOT MATERIALIZED (
    SELECT *, rowid AS part, (to_us - from_us) / 1e6 AS seconds FROM internal.parts WHERE picked AND kind = 'held'
),
-- Runs that hold one GPU divide its time, and runs that read one card's energy divide that.
overlapping AS (
    SELECT p.part, t.kind, t.tenants, (least(p.to_us, t.to_us) - greatest(p.from_us, t.from_us)) / 1e6 AS seconds
    FROM (
        SELECT part, bin, from_us, to_us, 'held' AS kind, uuid AS device FROM held
        UNION ALL
        SELECT part, bin, from_us, to_us, 'powered', card_uuid FROM held
    ) p
    JOIN internal.tenancy t ON t.kind = p.kind AND t.device = p.device AND t.bin = p.bin
        AND t.from_us < p.to_us AND t.to_us > p.from_us
    WHERE t.tenants > 1
),
others AS (
    SELECT
        part,
        internal.exact_sum(CASE WHEN kind = 'held' THEN seconds - seconds / tenants END) AS others_s,
        internal.exact_sum(CASE WHEN kind = 'held' THEN seconds / tenants END) AS shared_s,
        internal.exact_sum(CASE WHEN kind = 'powered' THEN seconds - seconds / tenants END) AS others_powered_s
    FROM overlapping
    GROUP BY part
),
-- A slice that reads no energy loses none while another of its card does.
covered AS (
    SELECT p.part, sum(least(p.to_us, t.to_us) - greatest(p.from_us, t.from_us)) / 1e6 AS covered_s
    FROM held p
    JOIN internal.tenancy t ON t.kind = 'powered' AND t.device = p.card_uuid AND t.bin = p.bin
        AND t.from_us < p.to_us AND t.to_us > p.from_us
    WHERE NOT p.reads_energy
    GROUP BY p.part
),
charged AS NOT MATERIALIZED (
    SELECT
        p.*,
        [{{range .By}}{{template "fleet_key.sql" .}}, {{end}}]::VARCHAR[] AS key,
        r.state,
        c.rate,
        o.shared_s,
        p.seconds - coalesce(o.others_s, 0) AS held_s,
        held_s / (p.stretch_us / 1e6) AS share,
        (p.seconds - coalesce(o.others_powered_s, 0)) / (p.stretch_us / 1e6) AS energy_share,
        CASE WHEN NOT p.reads_energy THEN held_s * (1 - coalesce(v.covered_s, 0) / p.seconds) END AS no_energy_s
    FROM held p
    JOIN internal.{{if .NeedsSummaries}}listed_runs{{else}}listed{{end}} r ON r.run = p.run
    JOIN internal.rates c ON c.name = coalesce(p.name, '')
    LEFT JOIN others o ON o.part = p.part
    LEFT JOIN covered v ON v.part = p.part
),
sums AS MATERIALIZED (
    SELECT
        run, bin, key, state,
        sum(internal.billionths(held_s)) AS sum_held,
        sum(internal.billionths(CASE WHEN state = 'failed' THEN held_s END)) AS sum_failed,
        sum(internal.billionths(CASE WHEN state = 'killed' THEN held_s END)) AS sum_killed,
        sum(internal.billionths(shared_s)) AS sum_shared,
        sum(internal.billionths(no_energy_s)) AS sum_no_energy,
        sum(internal.billionths(CASE WHEN util_stuck THEN held_s END)) AS sum_stuck,
        sum(internal.billionths(CASE WHEN rate IS NULL THEN held_s END)) AS sum_unpriced,
        sum(internal.billionths(share * measured_gpu_seconds)) AS sum_measured,
        sum(internal.billionths(share * util_s)) AS sum_util_time,
        sum(internal.billionths(share * util_pct_s)) AS sum_util,
        sum(internal.billionths(share * lost_gpu_seconds)) AS sum_lost,
        sum(internal.billionths(energy_share * energy_j)) AS sum_energy,
        -- In some currencies a BIGINT would not hold these.
        sum((rate * held_s * 1e9)::HUGEINT) AS sum_cost,
        sum((rate * share * lost_gpu_seconds * 1e9)::HUGEINT) AS sum_lost_cost
    FROM charged
    GROUP BY ALL
),
losses AS MATERIALIZED (
    SELECT run, bin, key, loss.key AS finding, internal.billionths(share * loss.value) AS lost
    FROM (SELECT *, unnest(map_entries(lost_by_kind)) AS loss FROM charged WHERE lost_gpu_seconds != 0)
),
worst AS (
    SELECT run FROM sums GROUP BY run HAVING sum(sum_lost) > 0
    ORDER BY sum(sum_lost) DESC, sum(sum_held) DESC, run LIMIT {{.WorstRuns}}
),
{{- define "fleet_levels"}}
        SELECT * REPLACE (NULL AS key), 'fleet' AS level, 0 AS number FROM {{.}}
        UNION ALL SELECT *, 'group', 0 FROM {{.}}
        UNION ALL SELECT * REPLACE (NULL AS key), 'bin', bin FROM {{.}}
        UNION ALL SELECT * REPLACE (NULL AS key), 'run', run FROM {{.}} WHERE run IN (FROM worst)
{{- end}}
totals AS (
    SELECT
        level, key, number, count(DISTINCT run) AS run_count, sum(COLUMNS('^sum_')),
        count(DISTINCT run) FILTER (state = 'failed') AS failed_runs,
        count(DISTINCT run) FILTER (state = 'killed') AS killed_runs
    FROM ({{template "fleet_levels" "sums"}})
    GROUP BY level, key, number
),
kinds AS (
    SELECT level, key, number, map(list(finding), list(seconds)) AS lost_by_kind
    FROM (
        SELECT level, key, number, finding, sum(lost)::DOUBLE / 1e9 AS seconds
        FROM ({{template "fleet_levels" "losses"}})
        GROUP BY ALL
        HAVING seconds > 0
    )
    GROUP BY ALL
)
SELECT
    t.level, t.key, t.number, t.run_count, t.failed_runs, t.killed_runs, k.lost_by_kind,
    sum_failed::DOUBLE / 1e9 AS failed_s,
    sum_killed::DOUBLE / 1e9 AS killed_s,
    sum_held::DOUBLE / 1e9 AS held_s,
    sum_shared::DOUBLE / 1e9 AS shared_s,
    sum_measured::DOUBLE / 1e9 AS measured_s,
    sum_no_energy::DOUBLE / 1e9 AS no_energy_s,
    sum_stuck::DOUBLE / 1e9 AS stuck_s,
    sum_unpriced::DOUBLE / 1e9 AS unpriced_s,
    sum_lost::DOUBLE / 1e9 AS lost_s,
    internal.mean_of(sum_util::DOUBLE, sum_util_time::DOUBLE) AS gpu_util_pct,
    sum_energy::DOUBLE / 1e9 AS energy_j,
    sum_cost::DOUBLE / 3600e9 AS cost,
    sum_lost_cost::DOUBLE / 3600e9 AS lost_cost
FROM totals t
LEFT JOIN kinds k ON k.level = t.level AND k.key IS NOT DISTINCT FROM t.key AND k.number = t.number
ORDER BY sum_lost DESC, sum_held DESC, t.number
