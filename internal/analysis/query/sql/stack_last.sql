-- The last capture in a span of the run's timeline or, with none, the last sample.
SELECT make_timestamptz(epoch_us(collected_at) + shift_us) AS captured_at, reason, waited_s
FROM internal.stacks
JOIN internal.stack_clocks USING (recording_id)
WHERE epoch_us(collected_at) + shift_us BETWEEN {{.From}} AND {{.To}}
ORDER BY reason = 'sample', captured_at DESC
LIMIT 1
