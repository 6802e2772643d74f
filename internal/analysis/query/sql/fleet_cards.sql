-- The cards with a finding against them in a picked run.
WITH held AS NOT MATERIALIZED (
    FROM internal.parts WHERE picked AND kind = 'held'
),
flagged AS (
    SELECT
        p.card_uuid,
        list_sort(list(DISTINCT l.run_id)) AS flagged_runs,
        count(DISTINCT l.user) AS user_count,
        list_sort(list_distinct(flatten(list(p.flag_kinds)))) AS kinds,
        bool_or(p.flag_hardware) AS hardware,
        -- The latest, unless an earlier one was an error.
        arg_max(p.flag_detail, (list_contains(p.flag_kinds, 'hardware_error'), p.run, p.from_us, p.uuid)) AS detail
    FROM held p
    JOIN internal.listed l USING (run)
    WHERE len(p.flag_kinds) > 0
    GROUP BY p.card_uuid
),
seen AS (
    SELECT
        card_uuid,
        count(DISTINCT run) AS run_count,
        arg_min({node: node, "index": "index", name: name}, (run, from_us, uuid)) AS first
    FROM held
    WHERE card_uuid IN (SELECT card_uuid FROM flagged)
    GROUP BY card_uuid
)
SELECT card_uuid AS uuid, first.*, run_count, flagged.* EXCLUDE (card_uuid)
FROM flagged
JOIN seen USING (card_uuid)
