-- The kernels that took the most time: all those of the run, or the first few of each rank's GPU.
{{- $of := "run"}}{{if .PerGPU}}{{$of = `attempt, "rank", node, device, uuid`}}{{end}}
WITH names AS (
    SELECT {{$of}}, name, class,
        sum("count")::BIGINT AS "count", internal.exact_sum(time_s) AS time_s, max(longest_s) AS longest_s
    FROM internal.kernel_rows
    WHERE "count" > 0
    GROUP BY {{$of}}, name, class
)
SELECT *, time_s / "count" AS mean_s,
    coalesce(100 * time_s / nullif(sum(time_s::DECIMAL(18, 9)) OVER (PARTITION BY {{$of}}), 0), 0) AS time_pct
FROM names
{{if .PerGPU}}QUALIFY row_number() OVER (PARTITION BY {{$of}} ORDER BY time_s DESC, name) <= {{.PerGPU}}{{end}}
ORDER BY time_s DESC, name
