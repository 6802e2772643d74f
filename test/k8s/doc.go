// Package k8s tests what is in deploy/ on a real one-node cluster with simulated GPUs. make test-k8s runs it.
package k8s
