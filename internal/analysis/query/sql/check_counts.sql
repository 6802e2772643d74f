-- How many shares should have all their footer's rows in the scan, and do not.
SELECT count(*)
FROM internal.shares s
LEFT JOIN (SELECT share, sum(sum_samples) AS scanned FROM internal.cells GROUP BY share) c USING (share)
WHERE s.counting = 'rows' AND s.whole AND coalesce(c.scanned, 0) != s.samples
