// Package bench measures the built commands beside their baselines: see docs/performance.md.
package bench
