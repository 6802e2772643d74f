-- How each rank's GPU spent its traced time. Every row of a window repeats the window's length.
WITH windows AS (
    SELECT run, attempt, "rank", node, device, uuid, started_at, duration_s,
        internal.exact_sum(if(class = 'compute', wall_s, 0)) AS compute_s,
        internal.exact_sum(if(class = 'communication', class_s, 0)) AS communication_s,
        internal.exact_sum(if(class = 'communication', wall_s, 0)) AS exposed_communication_s,
        internal.exact_sum(if(class = 'copy', class_s, 0)) AS copy_s,
        internal.exact_sum(if(class = 'copy', wall_s, 0)) AS exposed_copy_s,
        greatest(0, duration_s - internal.exact_sum(wall_s)) AS idle_s,
        internal.exact_sum(gap_s) AS launch_gap_s,
        sum("count") AS kernel_count,
        sum(if(class = 'communication', "count", 0)) AS communication_count
    FROM internal.kernel_rows
    GROUP BY run, attempt, "rank", node, device, uuid, started_at, duration_s, recording_id
)
SELECT run, attempt, "rank", node, device, uuid,
    internal.exact_sum(duration_s) AS traced_s,
    internal.exact_sum(compute_s) AS compute_s,
    internal.exact_sum(communication_s) AS communication_s,
    internal.exact_sum(exposed_communication_s) AS exposed_communication_s,
    internal.exact_sum(copy_s) AS copy_s,
    internal.exact_sum(exposed_copy_s) AS exposed_copy_s,
    internal.exact_sum(idle_s) AS idle_s,
    internal.exact_sum(launch_gap_s) AS launch_gap_s,
    sum(kernel_count)::BIGINT AS kernel_count,
    sum(communication_count)::BIGINT AS communication_count,
    count(*) AS windows,
    min(started_at) AS started_at
FROM windows
GROUP BY run, attempt, "rank", node, device, uuid
ORDER BY run, attempt, "rank", node, device, uuid
