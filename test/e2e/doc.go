// Package e2e tests the built commands on the NVML simulator. It needs no root.
package e2e
