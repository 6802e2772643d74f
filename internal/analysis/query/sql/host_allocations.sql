-- What each recording had of its node.
SELECT recording, cpus_allocated, cpus_usable, mem_limit_mib, node_mem_mib, cpu_pool, mem_pool
FROM internal.host_sums
JOIN internal.host_tracks USING (recording_id)
