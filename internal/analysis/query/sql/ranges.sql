-- Figures for some buckets of some tracks.
SELECT {{template "figures.sql"}}
FROM internal.cells c
JOIN internal.tracks t USING (share)
JOIN internal.ranges r ON r.track = c.track
WHERE least(greatest(c.bucket, 0), t.buckets - 1) BETWEEN r.from_bucket AND r.to_bucket - 1
