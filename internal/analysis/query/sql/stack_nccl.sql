-- The last that NCCL had to say in a span of the run's timeline.
SELECT coalesce(nccl_lagging, []) AS lagging, coalesce(nccl_dead, []) AS dead
FROM internal.stacks
JOIN internal.stack_clocks USING (recording_id)
WHERE epoch_us(collected_at) + shift_us BETWEEN {{.From}} AND {{.To}}
    AND (nccl_lagging IS NOT NULL OR nccl_dead IS NOT NULL)
ORDER BY epoch_us(collected_at) + shift_us DESC, recording_id
LIMIT 1
